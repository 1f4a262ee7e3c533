"""Results are never replaced, mixed or left stale in silence."""

import shutil

import pandas as pd
import pytest

from helpers import StudyError
from helpers.config import load_config
from helpers.files import read_record
from helpers.jobs.progress import reporting
from helpers.models.replies import health, with_markers
from helpers.paper.content import Paper
from helpers.paper.render import render
from helpers.passes.base import Job
from helpers.results.verify import verify
from helpers.run import Run
from helpers.store import entries
from helpers.study.clean import clean
from helpers.study.reading import traces
from helpers.tasks.problem import Problem


def finish(*overrides, task="chains", model="tiny"):
    """Run a notebook that counts its traces."""
    run = Run("count", "tiny", model, ["study.problems=5", *overrides])
    rows = run.stored(Job("replay", task)).table()
    run.keep("count", pd.DataFrame({"traces": [len(rows)]}))
    run.finish()
    return run.config


@pytest.fixture(autouse=True)
def declared(project):
    (project / "params/notebook/count.yaml").write_text("reads: [{pass: replay}]")
    path = project / "params/study/tiny.yaml"
    path.write_text(path.read_text().replace("1_scale", "count"))
    for study in project.glob("params/study/*.yaml"):
        if study.stem not in ("tiny", "demo"):
            study.unlink()


def counted(folder):
    return pd.read_csv(next(folder.rglob("count.csv"))).traces.item()


def test_a_trial_is_kept_beside_the_result_that_it_would_replace(project, capsys):
    main = finish()
    trial = finish("study.problems=6")
    assert f"variant={trial.variant}" in capsys.readouterr().out
    assert (counted(main.results), counted(trial.results)) == (5, 6)
    assert finish("machine.batch_tokens=99").results == main.results
    assert finish("variant=mine").results.name == "tiny--mine"
    assert verify(load_config())[1] and not (project / "data/replaced").exists()
    with pytest.raises(StudyError, match=r"Unknown variant 'min'.*mine"):
        render(["study=tiny", "variant=min"])
    with pytest.raises(StudyError, match="Bad setting variant"):
        load_config(["variant=../small"])

    finish("study.problems=6", "variant=main")
    assert (counted(main.results), counted(project / "data/replaced")) == (6, 5)


@pytest.mark.parametrize("inside", [True, False])
def test_changed_weights_and_task_files_make_a_result_stale(
    project, checkpoint, inside
):
    home = project / "my files" if inside else project.parent / "elsewhere"
    weights = shutil.copytree(checkpoint(), home / "model") / "model.safetensors"
    (file := home / "own.csv").write_text("prompt,depth\na,1\nb,2")
    own = [f"model.id={weights.parent}", "task=custom", f"task.path={file}"]
    config = finish(*own, task="custom")
    manifest = read_record(config.results / "count/tiny/manifest.json")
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
    with reporting(config, "run"), pytest.raises(StudyError, match="A run is using"):
        clean(config, ["states"])
    assert len(entries(config.store, "states")) == 3
    clean(config, ["states", "traces"])
    assert len(entries(config.store, "states")) == 2 and not waiting.missing()
    assert verify(config) == (["Checked 1 manifests: no faults."], True)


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
