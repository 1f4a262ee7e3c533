"""Runs notebooks through papermill, and keeps each beside the tables that it wrote."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from unittest.mock import patch

import nbformat
import papermill
from tqdm import tqdm

from helpers.config.overrides import without_secrets
from helpers.environment import cores
from helpers.errors import StudyError, one_line
from helpers.kernel import kernel_options
from helpers.layout import ALL_MODELS
from helpers.progress import Progress
from helpers.redaction import redacted
from helpers.results.tables import add_notebook
from helpers.settings import Config

MAX_NOTEBOOKS = 8  # at once
CHOICES = ("study=", "model=", "notebook=")  # a notebook takes these as parameters


def _tidied(notebook: nbformat.NotebookNode) -> bytes:
    """Drop times, warnings and the injected overrides, which can hold local paths."""
    notebook.metadata.pop("papermill", None)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        tags = cell.metadata.get("tags", [])
        cell.metadata = {"tags": tags} if tags else {}
        if "injected-parameters" in tags:
            head, _, _ = cell.source.partition("overrides =")
            cell.source = f"{head}# The overrides are in manifest.json."
        if "outputs" in cell:
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
    return nbformat.writes(notebook).encode()


def _parameters(config: Config, notebook: str, model: str) -> dict[str, object]:
    parameters: dict[str, object] = {"study": config.study.name, "model": model}
    if config.notebooks[notebook].source:
        parameters["notebook"] = notebook
    overrides = [o for o in config.overrides if not o.startswith(CHOICES)]
    # A notebook is saved with its parameters, and reads only what is stored already.
    return {**parameters, "overrides": without_secrets(overrides)}


def execute(config: Config, notebook: str, model: str) -> str | None:
    """Run one notebook on one model. Return the cause if it fails."""
    name = config.notebooks[notebook].source or notebook
    source = config.project / "notebooks" / f"{name}.ipynb"
    runs = config.layout.logs
    live = runs / f"{notebook}.{model}.{os.getpid()}.ipynb"
    parameters = _parameters(config, notebook, model)
    try:
        # papermill only warns about a parameter that the notebook does not have.
        if absent := parameters.keys() - papermill.inspect_notebook(source).keys():
            return f"{source} has no parameter named {min(absent)}."
        runs.mkdir(parents=True, exist_ok=True)
        with kernel_options() as options:
            done = papermill.execute_notebook(
                source,
                live,
                parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                start_timeout=300,
                **options,
            )
        add_notebook(config.layout.result(notebook, model), _tidied(done))
        live.unlink()
    except papermill.PapermillExecutionError as error:
        if error.ename in ("StudyError", "Damaged", "WouldWaste"):
            return error.evalue
        return redacted(f"{error.ename}: {error.evalue} (see {live})")
    except (OSError, RuntimeError, StudyError) as error:
        return one_line(error)
    return None


def gathering(config: Config) -> list[str]:
    """List the notebooks of this run that work on the results of every model."""
    names = [config.only_notebook] if config.only_notebook else sorted(config.notebooks)
    names = [name for name in names if name not in config.study.skip]
    return [name for name in names if config.notebooks[name].gathers]


def run_notebooks(
    config: Config, pairings: list[tuple[str, str]], progress: Progress
) -> list[str]:
    """Run these notebooks, then those that gather. Return a line for each failure."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    workers = config.machine.workers or min(cores(), MAX_NOTEBOOKS)
    threads = max(1, cores() // min(workers, len(pairings) or 1))
    last = gathering(config)
    causes = {}
    progress.begin("notebooks", len(pairings) + len(last))
    with (
        patch.dict(os.environ, OMP_NUM_THREADS=str(threads)),  # which kernels inherit
        ThreadPoolExecutor(workers) as pool,
        tqdm(desc="notebooks", total=progress.total) as bar,
    ):
        progress.on_share = lambda _: bar.update()
        futures = {pool.submit(execute, config, *pair): pair for pair in pairings}
        try:
            for future in as_completed(futures):
                causes[futures[future]] = future.result()
                progress.advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
        if not pairings or not all(causes.values()):
            for notebook in last:
                causes[notebook, ALL_MODELS] = execute(config, notebook, ALL_MODELS)
                progress.advance(1)
    return [
        f"{notebook} failed for {model}: {cause}"
        for (notebook, model), cause in causes.items()
        if cause
    ]
