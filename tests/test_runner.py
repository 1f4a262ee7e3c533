import json
import shutil
import subprocess
import sys
from collections import namedtuple

import nbformat
import pytest

from helpers import StudyError
from helpers.config import load_config
from helpers.project import TEMPLATE, init
from helpers.results.tables import Results
from helpers.study.costs import Planner
from helpers.study.notebooks import execute
from helpers.study.plan import plan_table, report, within_budget
from helpers.study.preflight import check_disk
from helpers.study.runner import run_study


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


def test_a_rehearsal_runs_offline_and_cannot_reach_the_paper(project, monkeypatch):
    for name in "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "HF_HUB_OFFLINE":
        monkeypatch.setenv(name, "1")
    overrides = ["study=full", "rehearse=true", "model=qwen3_32b_thinking"]
    config = load_config([*overrides, "study.skip=[1_scale,5_mechanism]"])
    assert run_study(config) == []
    assert [path.name for path in (project / "data").iterdir()] == ["rehearsal"]
    assert len(Results([config.results], rehearsal=True).table("pools"))
    assert Results([config.results]).table("pools").empty


def test_the_plan_cuts_in_order_until_it_meets_the_budget(project):
    whole = plan_table(Planner(load_config(["study=full"])))
    assert whole.dollars.sum() == pytest.approx(2.75 * whole.hours.sum())
    assert whole.memory_gb.max() < 80 and whole.passes_hours.sum() > 0
    assert not whole.jobs_done.any() and whole.jobs_left.all()
    without = whole[whole.notebook != "7_llama70b"].dollars.sum()
    for budget, passes in (without + 0.01, "true"), (without - 0.01, "false"):
        _, table, cuts = within_budget(load_config(["study=full", f"budget={budget}"]))
        assert cuts == ["study.skip=[7_llama70b]", f"study.passes={passes}"]
        assert table.dollars.sum() <= budget
    said = report(load_config(["study=full", "budget=1"]))
    assert "still over" in said and "4_geometry" in said
    assert not (project / "data").exists()


def test_too_little_disk_stops_a_run_before_it_starts(project, monkeypatch):
    config = load_config(["study=workshop"])
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1e8)
    )
    with pytest.raises(StudyError, match=r"0\.1 GB free"):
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
