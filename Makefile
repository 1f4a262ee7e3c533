# Each target first builds the environment in .conda/ if it is missing or out of date.
found = $(if $(shell command -v $(1)),$(1))
CONDA ?= $(or $(call found,micromamba),$(call found,mamba),$(call found,conda),$(MAMBA_EXE),$(CONDA_EXE))
ENV := $(CURDIR)/.conda
IN_ENV := "$(CONDA)" run $(if $(filter conda,$(notdir $(CONDA))),--no-capture-output) -p "$(ENV)"

.PHONY: run draft test lint unit-tests notebook-tests lab lock env vllm tool

run: env
	$(IN_ENV) study run study=demo
	$(IN_ENV) study paper study=demo

# The paper as ./paper.html, after an edit to its prose. docs/paper.md says why there.
draft: env
	$(IN_ENV) quarto render paper.qmd --to html --output-dir .

test: env
	$(IN_ENV) python -m compileall -q helpers
	$(MAKE) -j3 --output-sync lint unit-tests notebook-tests

lint:
	$(IN_ENV) ruff check .
	$(IN_ENV) ruff format --check .
	$(IN_ENV) mypy

unit-tests: .conda/.llama-ready
	LLAMA_SERVER="$(ENV)/llama/bin/llama-server" OMP_NUM_THREADS=1 \
		$(IN_ENV) pytest -n auto --maxprocesses 4 --dist loadfile

# The release notebook runs those of notebooks/report/.
notebook-tests:
	rm -rf "$(ENV)/nbval"
	STUDY_ROOT="$(ENV)/nbval" OMP_NUM_THREADS=1 \
		$(IN_ENV) pytest --nbval-lax --nbval-current-env notebooks/*.ipynb

lab: env
	$(IN_ENV) jupyter lab --allow-root notebooks

# Records the versions now in .conda/. A local suffix such as +cpu is left out.
lock:
	"$(ENV)/bin/python" -m pip list --format=freeze --exclude-editable --exclude pip \
		| sed 's/+.*//' > requirements.lock

env: tool .conda/.ready

# For `serve=vllm`. It needs another version of torch, so it has its own environment.
vllm: env
	"$(ENV)/bin/python" -m venv .vllm
	.vllm/bin/pip install -q "vllm==0.36.*"

tool:
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first: https://mamba.readthedocs.io))

.conda/.created: environment.yml | tool
	rm -rf .conda
	"$(CONDA)" env create -y -q -p "$(ENV)" -f environment.yml
	touch $@

.conda/.ready: .conda/.created pyproject.toml requirements.lock
	"$(ENV)/bin/python" -m pip install -q -c requirements.lock -e ".[dev]"
	@# jsonschema would import this optional checker, which adds seconds to every command.
	"$(ENV)/bin/python" -m pip uninstall -q -y rfc3987-syntax
	touch $@

# A real completions server for the tests, apart so that its libraries stay its own.
.conda/.llama-ready: .conda/.created
	rm -rf .conda/llama
	"$(CONDA)" create -y -q -p "$(ENV)/llama" --override-channels -c conda-forge "llama.cpp=9222=cpu*"
	touch $@
