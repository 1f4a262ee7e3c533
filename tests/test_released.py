"""The traces that the repository ships, which take hours to write again."""

import shutil
import subprocess

import pytest
from conftest import TRACES

from helpers.config import load_config
from helpers.jobs.entries import ModelStore
from helpers.models.model import Model
from helpers.project import TEMPLATE


@pytest.fixture
def clone(project):
    """A project with the part of the store that git holds."""
    command = ["git", "ls-files", "data/store"]
    listed = subprocess.run(command, cwd=TEMPLATE, capture_output=True, text=True)
    if listed.returncode:
        pytest.skip("this is not a git checkout")
    for name in listed.stdout.split():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / name, project / name)


@pytest.mark.parametrize("name", ["smollm3_3b_thinking", "smollm3_3b_direct"])
def test_a_fresh_clone_has_the_reasoners_traces(clone, name):
    stored = ModelStore(Model(load_config(["study=reasoner"]), name))
    assert stored.share_left(TRACES) == 0
    traces = stored.entry(TRACES).table()
    assert traces.id.tolist() == [problem.id for problem in stored.problems(TRACES)]

    other_seed = load_config(["study=reasoner", "model.sampling.seed=1"])
    assert ModelStore(Model(other_seed, name)).share_to_compute(TRACES) == 1
