import json
import os
import re
import shutil
import subprocess
import sys
from collections import namedtuple

import nbformat
import pytest
import torch

from helpers import StudyError
from helpers.config import load_config
from helpers.jobs.needs import model_jobs
from helpers.project import TEMPLATE, init
from helpers.results.tables import Results
from helpers.study.budget import _cuts, report, within_budget
from helpers.study.notebooks import execute
from helpers.study.plan import Plan
from helpers.study.preflight import check_disk
from helpers.study.rates import keep_rates
from helpers.study.runner import run_study
from helpers.study.workers import worker


def notebook(project, parameters, body):
    cells = [nbformat.v4.new_code_cell(source) for source in (parameters, body)]
    cells[0].metadata.tags = ["parameters"]
    made = nbformat.read(path := project / "notebooks/1_scale.ipynb", 4)
    made.cells = cells
    nbformat.write(made, path)


def test_an_override_reaches_the_notebook_and_a_failure_is_named(project):
    config = load_config(["study=tiny", "probe.seeds=7"])
    notebook(
        project, "study = ''\nmodel = ''\noverrides = []", "raise KeyError(overrides)"
    )
    assert "KeyError: ['probe.seeds=7']" in execute(config, "1_scale", "tiny")
    notebook(project, "study = ''\nmodel = ''", "1")
    assert "no parameter named overrides" in execute(config, "1_scale", "tiny")


def test_kernels_take_no_tcp_port_that_another_could_want(project):
    body = "raise KeyError(get_ipython().kernel.parent.transport)"
    notebook(project, "study = ''\nmodel = ''\noverrides = []", body)
    assert "KeyError: 'ipc'" in execute(load_config(["study=tiny"]), "1_scale", "tiny")


def test_a_kernel_starts_under_a_long_temporary_folder(project, monkeypatch):
    (long := project / ("x" * 120)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr("tempfile.tempdir", None)
    notebook(project, "study = ''\nmodel = ''\noverrides = []", "raise KeyError(7)")
    assert "KeyError: 7" in execute(load_config(["study=tiny"]), "1_scale", "tiny")


def test_a_rehearsal_runs_offline_and_cannot_reach_the_paper(project, monkeypatch):
    for name in "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "HF_HUB_OFFLINE":
        monkeypatch.setenv(name, "1")
    overrides = ["study=full", "rehearse=true", "model=qwen3_32b_thinking"]
    config = load_config([*overrides, "notebook=2_training"])
    assert run_study(config) == []
    assert [path.name for path in (project / "data").iterdir()] == ["rehearsal"]
    assert len(Results([config.layout.results], rehearsal=True).table("pools"))
    assert Results([config.layout.results]).table("pools").empty


def test_the_gap_study_needs_no_trace_and_the_full_study_reuses_all_of_it(project):
    gap, full = (Plan(load_config([f"study={name}"])) for name in ("gap", "full"))
    assert gap.config.models.keys() == full.config.models.keys()

    def entries(plan):
        jobs = [(n, j) for n in plan.config.models for j in model_jobs(plan.config, n)]
        return {plan.planner.identity(*job): job[1].kind for job in jobs}

    assert set(entries(gap).values()) == {"prompts", "scaled", "nodes"}
    prompts = {key for key, kind in entries(full).items() if kind == "prompts"}
    assert prompts <= entries(gap).keys() <= entries(full).keys()
    hours = gap.table.groupby("model").hours.sum()
    assert hours["qwen3_32b_direct"] == 0 < hours["qwen3_32b_thinking"]


def test_the_gap_study_ends_with_its_verdicts(project, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    chosen = ["model=r1_qwen_32b", "notebook=2_training"]
    assert run_study(load_config(["study=gap", "rehearse=true", *chosen])) == []
    said = capsys.readouterr().out
    assert re.search(
        r"training +inconclusive.*\n +tokens +not run +it needs traces", said
    )
    assert not (project / "data/rehearsal/store/traces").exists()


def test_the_plan_cuts_in_order_until_it_meets_the_budget(project):
    whole = Plan(load_config(["study=full"]))
    table = whole.table
    assert table.memory_gb.max() < 80 and table.passes_hours.sum() > 0
    assert not table.jobs_done.any() and table.jobs_left.all()
    assert all(whole.overheads.values())
    assert (
        whole.dollars > 2.75 * table.hours.sum() == pytest.approx(table.dollars.sum())
    )
    assert whole.hours(4) > 2 * table.hours.sum()

    without = Plan(load_config(["study=full", "study.skip=[7_llama70b]"])).dollars
    for budget, passes in (without + 0.01, "true"), (without - 0.01, "false"):
        plan, cuts = within_budget(load_config(["study=full", f"budget={budget}"]))
        assert cuts == ["study.skip=[7_llama70b]", f"study.passes={passes}"]
        assert plan.dollars <= budget
    said = report(load_config(["study=full", "budget=1"]))
    assert "still over" in said and "'study=minimum'" in said
    assert not (project / "data").exists()


def test_a_budget_drops_the_models_that_only_a_cut_notebook_judges():
    *_, cuts, last = _cuts(load_config(["study=full"]))
    assert "qwq_32b" not in cuts[-1] and "qwen_32b" in cuts[-1].split(",")
    assert last == ["study=minimum"]


def test_a_plan_needs_no_shape_and_says_when_it_fits(project):
    said = report(load_config(["study=tiny", "budget=5", "rate=2"]))
    assert "With no cut, it fits" in said and "token_limit" in said
    assert not (project / "data").exists()


def test_the_plan_uses_the_rates_that_were_checked_on_its_hardware(project):
    config = load_config(["study=workshop", "model=qwen_7b"])
    stated = Plan(config).table.hours.sum()
    shape = config.models["qwen_7b"].shape
    keep_rates(config.store, "1 x A100", shape, teraflops=150, block_milliseconds=2.4)
    assert Plan(config).table.hours.sum() == stated
    keep_rates(config.store, "1 x H100", shape, teraflops=150, block_milliseconds=2.4)
    table = Plan(config).table
    assert (
        table.hours.sum() == pytest.approx(2 * stated) and table.basis[0] == "checked"
    )


def test_the_store_and_the_checkpoints_add_up_on_one_disk(project, monkeypatch):
    config = load_config(["study=workshop", "model=r1_qwen_7b"])
    plan = Plan(config)
    both = plan.table.disk_gb.sum() * 1e9 + plan.planner.checkpoint_disk(["r1_qwen_7b"])
    usage = namedtuple("Usage", "free")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", project)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(both + 1e6))
    check_disk(config, ["r1_qwen_7b"])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(both - 1e6))
    with pytest.raises(
        StudyError, match=r"the store .* and .* the checkpoints .* free"
    ):
        check_disk(config, ["r1_qwen_7b"])


def test_init_overwrites_nothing(project):
    with pytest.raises(StudyError, match="already exists"):
        init(project)


def test_a_built_wheel_lays_out_a_working_copy_and_prints_problems(tmp_path):
    def python(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, check=True, capture_output=True, text=True, **options
        ).stdout

    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=TEMPLATE)
    shutil.unpack_archive(
        next(tmp_path.glob("*.whl")), site := tmp_path / "site", "zip"
    )
    check = "import helpers.study.cli as cli, sys\n"
    check += "assert 'torch' not in sys.modules; cli.main()"
    python("-c", check, "init", tmp_path / "copy", cwd=site)
    assert (tmp_path / "copy/notebooks/1_scale.ipynb").exists()
    lines = python(
        "-c", check, "problems", "chains", "--count", 3, cwd=site
    ).splitlines()
    assert [json.loads(line)["depth"] for line in lines] == [1, 2, 3]


def test_a_worker_keeps_to_its_share_of_the_threads_and_cards():
    with worker(["1", "3"], 7) as pool:
        assert pool.submit(torch.get_num_threads).result() == 7
        assert pool.submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == "1,3"
