"""Results are never replaced, mixed or left stale in silence."""

import shutil

import pandas as pd
import pytest
from conftest import finish

from helpers import StudyError
from helpers.config import load_config
from helpers.files import read_record
from helpers.models.replies import health, with_markers
from helpers.paper.content import Paper
from helpers.paper.render import render
from helpers.passes.base import Job
from helpers.probes.intervals import Interval
from helpers.results.verify import verify
from helpers.run import Run
from helpers.store import entries
from helpers.study.clean import clean
from helpers.study.heartbeat import reporting
from helpers.study.plan import Plan
from helpers.study.reading import traces
from helpers.study.status import status
from helpers.tasks.problem import Problem

pytestmark = pytest.mark.usefixtures("counting_notebook")


def counted(folder):
    return pd.read_csv(next(folder.rglob("count.csv"))).traces.item()


def test_a_trial_is_kept_beside_the_result_that_it_would_replace(project, capsys):
    main = finish()
    trial = finish("study.problems=6")
    assert f"variant={trial.variant}" in capsys.readouterr().out
    assert (counted(main.layout.results), counted(trial.layout.results)) == (5, 6)
    assert finish("machine.batch_tokens=99").layout.results == main.layout.results
    assert finish("variant=mine").layout.results.name == "tiny--mine"
    assert verify(load_config())[1] and not (project / "data/replaced").exists()
    with pytest.raises(StudyError, match=r"Unknown variant 'min'.*mine"):
        render(["study=tiny", "variant=min"])
    with pytest.raises(StudyError, match="Bad setting variant"):
        load_config(["variant=../small"])

    finish("study.problems=6", "variant=main")
    assert (counted(main.layout.results), counted(project / "data/replaced")) == (6, 5)


@pytest.mark.parametrize("inside", [True, False])
def test_changed_weights_and_task_files_make_a_result_stale(
    project, checkpoint, inside
):
    home = project / "my files" if inside else project.parent / "elsewhere"
    weights = shutil.copytree(checkpoint(), home / "model") / "model.safetensors"
    (file := home / "own.csv").write_text("prompt,depth\na,1\nb,2")
    own = [f"model.id={weights.parent}", "task=custom", f"task.path={file}"]
    config = finish(*own, task="custom")
    manifest = read_record(config.layout.results / "count/tiny/manifest.json")
    assert str(project.parent) not in str(manifest) and verify(load_config())[1]

    edits = {"the problems of custom": file, "the weights of tiny": weights}
    for cause, path in edits.items():
        kept = path.read_bytes()
        path.write_bytes(kept[:-1] + b"3")
        assert cause in verify(load_config())[0][0]
        with pytest.raises(StudyError, match=cause):
            render(["study=tiny"])
        path.write_bytes(kept)
    assert verify(load_config())[1]


def test_the_paper_shows_how_its_models_settings_differ(project):
    shutil.copy(project / "params/model/tiny.yaml", project / "params/model/twin.yaml")
    finish()
    finish(model="twin")
    assert Paper(load_config(["study=tiny"])).differences().empty
    finish("probe.seeds=3", "variant=main", model="twin")
    paper = Paper(load_config(["study=tiny"]))
    assert paper.differences().to_numpy().tolist() == [
        ["probe.seeds", "1", "tiny"],
        ["probe.seeds", "3", "twin"],
    ]
    assert "differ in probe.seeds" in paper.likeness().data
    assert set(paper.runs().Traces) == {"transformers, float32"}


def test_clean_deletes_only_when_told_and_only_what_nothing_needs():
    finish("markers=[wait]")
    config = finish("variant=main")
    waiting = Run("count", "tiny", "tiny").stored(Job("replay", "chains"))
    assert "Nothing was deleted" in clean(config, [])
    with (
        reporting(config.layout, "run"),
        pytest.raises(StudyError, match="A run is using"),
    ):
        clean(config, ["states"])
    assert len(entries(config.store, "states")) == 3
    clean(config, ["states", "traces"])
    assert len(entries(config.store, "states")) == 2 and not waiting.missing()
    assert verify(config) == (["Checked 1 manifests: no faults."], True)


def test_a_stale_result_is_not_done_in_the_plan_or_the_status(project, monkeypatch):
    def is_done():
        config = load_config(["study=tiny", "study.problems=5"])
        planned = Plan(config).table.tables.item()
        row = next(line for line in status(config).splitlines() if "tiny " in line)
        assert row.split()[3:5] == (["1", "0"] if planned else ["0", "1"])
        return planned

    folder = finish().layout.result("count", "tiny")
    assert is_done()
    edits = {
        project / "params/study/tiny.yaml": ("seeds: 1", "seeds: 2"),
        project / "params/verdicts.yaml": ("7_llama70b", "count"),
        folder / "count.csv": ("5", "6"),
    }
    for path, change in edits.items():
        path.write_text((kept := path.read_text()).replace(*change))
        assert not is_done()
        path.write_text(kept)
    assert is_done()
    monkeypatch.setattr(Job("replay", "chains").model_pass, "version", 99)
    assert not is_done()


@pytest.mark.parametrize("inside", [True, False])
def test_two_files_of_one_name_never_mix(project, inside):
    home = project if inside else project.parent
    runs = {}
    for name, count in ("one", 3), ("two", 4), ("three", 5):
        (home / name).mkdir()
        rows = [f"{name} {k},{k % 2 + 1}" for k in range(count)]
        (home / name / "dev.csv").write_text("\n".join(["prompt,depth", *rows]))
        runs[count] = ["task=custom", f"task.path={home / name / 'dev.csv'}"]
    folders = {n: finish(*run, task="custom").layout.results for n, run in runs.items()}
    assert [counted(folder) for folder in folders.values()] == list(runs)

    shutil.rmtree(project / "data/results")
    for path in home.glob("*/dev.csv"):
        path.unlink()
    for count, run in runs.items():
        at_home = finish(*run, "stage=notebooks", task="custom")
        assert counted(at_home.layout.results) == count
    with pytest.raises(StudyError, match="does not exist"):
        finish(
            "task=custom", "task.path=four/dev.csv", "stage=notebooks", task="custom"
        )


def test_a_model_that_is_only_subtracted_is_checked_like_the_others(project):
    shutil.copy(project / "params/model/tiny.yaml", project / "params/model/twin.yaml")
    with (project / "params/verdicts.yaml").open("a") as rules:
        rules.write(
            "  lead: {text: x, notebook: count, study: tiny, checks: "
            "[{measure: above_chance, above: 0, models: [tiny], less: twin}]}\n"
        )
    for model, low, more in ("tiny", 0.2, []), ("twin", -0.1, ["probe.folds=3"]):
        run = Run("count", "tiny", model, more)
        run.finish({"above_chance": Interval(low + 0.1, low, low + 0.2)})
    said = Paper(load_config(["study=tiny"])).verdict("lead").data
    assert "differ in probe.folds" in said and "do the task: twin" in said


def test_a_misspelt_column_is_an_error_and_an_absent_row_is_not_run():
    finish()
    paper = Paper(load_config(["study=tiny"]))
    with pytest.raises(StudyError, match="tracez"):
        paper.span("count", "traces", "tracez > 0")
    with pytest.raises(StudyError, match="tracez"):
        paper.span("count", "tracez", "traces > 0")
    assert paper.span("count", "traces", "traces > 99").data == "not run"


def test_traces_are_printed_with_their_problem_and_grade():
    config = finish()
    assert traces(config, 2, None, "unread").count("=== tiny, chains") == 2
    with pytest.raises(StudyError, match="no such trace"):
        traces(config, 2, None, "right")


def test_a_printed_trace_marks_whole_words_and_cannot_command_the_terminal():
    shown = with_markers("So, also\x1b[2J wait\n", ["so", "wait"])
    assert shown == "[[So]], also\\x1b[2J [[wait]]\n"


def test_health_counts_each_kind_of_trace():
    texts = [r"So \boxed{True}", r"No, \boxed{False}", "It is.", "and on " * 47]
    table = pd.DataFrame({"id": list("abcd"), "text": texts, "think": "none"})
    table = table.assign(stop=["end"] * 3 + ["length"], trace_ids=[[1, 2]] * 4)
    problems = [Problem(id, id, "?", "True", 1) for id in table.id]
    assert health(table, problems, ["so"]) == {
        "accuracy": "25.0%",
        "cut off": "25.0%",
        "unread": "50.0%",
        "looping": "25.0%",
        "marker rate": "1.0%",
        "mean tokens": "2",
    }
