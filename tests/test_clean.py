"""`study clean` deletes a trace only if it survives, and states only with a proof."""

import shutil

import pytest
from conftest import TRACES, finish, maker

from helpers import StudyError
from helpers.config import load_config
from helpers.passes.base import Job
from helpers.store import entries
from helpers.study.clean import clean

PROMPTS = Job("prompts", "chains")
pytestmark = pytest.mark.usefixtures("counting_notebook")


def cleaned(*delete, overrides=()):
    return clean(load_config(["study=tiny", *overrides]), list(delete))


def forget_runs(project):
    """As if the store were from a release that kept no notes of its runs."""
    for path in project.glob("data/store/pins/awaited-*"):
        path.unlink()


@pytest.mark.parametrize(
    "made_with",
    [
        ["study.problems=7"],
        ["study.max_new_tokens=9"],
        ["study.shard=2"],
        ["model.sampling.seed=3"],
        ["task.instruction=Go"],
        ["task=chains_distractors"],
    ],
)
def test_the_only_copy_of_a_trace_stays_until_it_is_named(project, made_with):
    runner = maker(*made_with)
    entry = runner.ensure(Job("traces", runner.model.config.study.task))
    forget_runs(project)
    assert entry.name in cleaned("traces", "states") and not entry.missing()
    cleaned(entry.name)
    assert not entry.folder.exists()


def test_a_copy_goes_and_of_two_copies_one_stays(project, server):
    server.length = 99
    sizes = ["study.problems=6"], ["study.shard=7"], [], ["study.max_new_tokens=3"]
    for size in sizes:
        server.requests(*size)
    forget_runs(project)
    cleaned("traces")
    assert len(entries(project / "data/store", "traces")) == 1
    assert [server.requests(*size) for size in sizes] == [0, 0, 0, 0]


def test_a_copy_stays_if_its_survivor_is_damaged_or_is_named_too(project):
    small = maker().ensure(TRACES)
    large = maker("study.problems=8").ensure(TRACES)
    forget_runs(project)
    rows = large.folder / "00000.rows.parquet"
    rows.write_bytes((sound := rows.read_bytes())[:-1])
    cleaned("traces")
    assert not small.missing() and not large.missing()
    rows.write_bytes(sound)
    cleaned("traces", large.name)
    assert not small.missing() and not large.folder.exists()


def test_states_wait_for_their_notebooks_whatever_has_run_since():
    waiting = maker("study.problems=7", "stage=gpu").ensure(Job("replay", "chains"))
    finish()
    cleaned("states")
    assert not waiting.missing()
    shutil.rmtree(finish("study.problems=7").layout.results)
    cleaned("states")
    assert not waiting.folder.exists()


def test_states_of_another_engines_traces_stay(project, server):
    served = server.maker("study.problems=20").ensure(Job("replay", "chains"))
    forget_runs(project)
    cleaned("states", "traces")
    assert not served.missing()


@pytest.mark.parametrize(
    "broken",
    [
        "params/study/other.yaml",
        "data/store/pins/model-*",
        "data/store/pins/task-*",
        "data/store/traces/*/00000.json",
        "data/results/*/*/*/manifest.json",
        "own.csv",
    ],
)
def test_nothing_is_deleted_while_something_cannot_be_read(project, broken):
    (project / "own.csv").write_text("prompt,depth\na,1\nb,2")
    study = (project / "params/study/tiny.yaml").read_text()
    study = study.replace(
        "study:", "tasks: {custom: {path: own.csv}}\nstudy:\n  task: custom"
    )
    (project / "params/study/other.yaml").write_text(study)
    finish()
    spare = maker("model.layers=[0,3]").ensure(PROMPTS)
    forget_runs(project)
    path = next(project.glob(broken))
    sound = path.read_bytes()
    path.unlink() if path.suffix == ".csv" else path.write_text("{ [")
    with pytest.raises(StudyError, match=f"Nothing was deleted.*{path.stem}"):
        cleaned("states")
    assert path.stem in cleaned() and not spare.missing()
    path.write_bytes(sound)
    cleaned("states")
    assert not spare.folder.exists()
