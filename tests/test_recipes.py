"""The recipes of docs/extending.md, followed as they are written."""

import re
import shutil

import nbformat
import pytest
from conftest import maker

import helpers.passes
from helpers import StudyError
from helpers.config import load_config
from helpers.paper.render import render
from helpers.passes.base import Job
from helpers.project import TEMPLATE
from helpers.study.costs import Planner
from helpers.study.notebooks import execute
from helpers.study.runner import run_study

PAGE = (TEMPLATE / "docs" / "extending.md").read_text()
BLOCKS = [code for _, code in re.findall(r"(?ms)^(```+)\w+\n(.*?)^\1$", PAGE)]
READS, RULE, PARAMETERS, EXPERIMENT, FIGURE, EMBED, _, PASS, _ = BLOCKS


def write_notebook(path, *sources):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources]
    if sources[0] == PARAMETERS:
        notebook.cells[0].metadata.tags = ["parameters"]
    nbformat.write(notebook, path)


@pytest.fixture
def extended(project):
    (project / "params/notebook/8_last_token.yaml").write_text(READS)
    with (project / "params/verdicts.yaml").open("a") as rules:
        rules.write(RULE)
    write_notebook(project / "notebooks/8_last_token.ipynb", PARAMETERS, EXPERIMENT)
    write_notebook(project / "notebooks/report/last_token.ipynb", FIGURE)
    opening, _ = (project / "paper.qmd").read_text().split("# Abstract")
    (project / "paper.qmd").write_text(opening + EMBED)
    (project / "notebooks/report/scale.ipynb").unlink()
    (project / "supplement.qmd").unlink()
    return load_config(["study=tiny", "notebook=8_last_token"])


@pytest.mark.skipif(not shutil.which("quarto"), reason="quarto is not on the path")
def test_a_new_notebook_gets_its_figure_and_verdict_into_the_paper(extended):
    assert run_study(extended) == []
    assert [path.name for path in extended.layout.results.iterdir()] == ["8_last_token"]
    page = (render(["study=tiny"]) / "paper.html").read_text()
    assert page.count("<img ") == 1
    verdict = page.rpartition("Depth can be read from the last token")[2]
    assert "inconclusive (tiny)" in verdict


def test_a_missing_measure_is_an_error_and_no_verdict(extended):
    forgetful = EXPERIMENT.replace("last_token_score", "another")
    path = extended.project / "notebooks/8_last_token.ipynb"
    write_notebook(path, PARAMETERS, forgetful)
    assert "needs the measure last_token_score" in execute(extended, path.stem, "tiny")
    assert not extended.layout.results.exists()


def test_a_new_pass_is_one_file(project, monkeypatch):
    job = Job("norms", "chains")
    with pytest.raises(StudyError, match="Unknown pass 'norms'"):
        maker().ensure(job)
    (project / "norms.py").write_text(PASS)
    monkeypatch.setattr(
        helpers.passes, "__path__", [*helpers.passes.__path__, str(project)]
    )
    config = maker().model.config
    table = maker().ensure(job).table().set_index("id")
    assert list(table) == ["block_1", "block_3"] and (table > 0).sum().sum() == 10
    assert Planner(config).cost("tiny", job).left == 0
