"""A model that is held in part gives the states of a whole load."""

import numpy as np
import pytest
from conftest import maker

import helpers
from helpers import StudyError, environment
from helpers.models import placement
from helpers.models.extraction import Text, read
from helpers.models.hooks import Site
from helpers.models.loading import LoadedModel
from helpers.passes import pass_names
from helpers.passes.base import Job
from helpers.study.preflight import check_model

TEXTS = ["Rex is shy.", "Every wumpus is a yumpus."]
BUDGETS = [0.00056, 0.0007]  # GB: about two and three of the tiny models' parts


def held_bytes(network):
    return sum(w.nbytes for w in network.parameters() if not w.is_meta)


@pytest.mark.parametrize("memory_gb", BUDGETS)
def test_states_are_equal_and_the_budget_is_kept(each, memory_gb):
    whole = helpers.hidden_states(each.source, TEXTS)
    assert (
        helpers.hidden_states(each.source, TEXTS, memory_gb=memory_gb) == whole
    ).all()
    held = held_bytes(LoadedModel(each.source, memory_gb=memory_gb).network)
    assert held < memory_gb * 1e9 < held_bytes(each.network)


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_the_untrained_control_is_the_same_network(checkpoint, name):
    def states(**options):
        subject = LoadedModel(checkpoint(name), **options)
        found = read(subject, [Text("a", [5, 6, 7])], [Site("norm")], lambda *a: a[2])
        return found[Site("norm")][0]

    whole = states(untrained=True)
    assert (states(untrained=True, memory_gb=0.0003) == whole).all()
    assert not np.allclose(states(), whole)


@pytest.mark.parametrize("name", pass_names())
def test_every_pass_stores_the_same(project, name):
    job = Job(name, {"patching": "chains_matched"}.get(name, "chains"))
    whole = maker().ensure(job)
    assert (
        maker("root=part", "machine.memory_gb=0.0003").ensure(job).digest
        == whole.digest
    )


def test_by_default_the_budget_is_what_is_free(subject, monkeypatch):
    monkeypatch.setattr(placement, "free_memory", lambda: 600_000)
    assert held_bytes(subject.network) < 600_000


def test_too_little_memory_stops_before_the_weights_are_touched(project, checkpoint):
    with pytest.raises(StudyError, match=r"at least .* one block"):
        helpers.hidden_states(checkpoint(), TEXTS, memory_gb=1e-5)
    with pytest.raises(StudyError, match="nf4 weights cannot be offloaded"):
        check_model(maker("machine.memory_gb=1e-5", "model.precision=nf4").stored)
    for bad in 0, -1, "3", np.nan:
        with pytest.raises(StudyError, match="memory_gb must"):
            helpers.hidden_states(checkpoint(), TEXTS, memory_gb=bad)


@pytest.mark.parametrize(
    ("files", "threads", "expected"),
    [
        ({"cpu.max": "max 100000"}, "", 64),
        ({"cpu.max": "450000 100000"}, "", 4),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "", 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "3", 3),
    ],
)
def test_cores_keep_to_a_quota_and_to_omp_num_threads(
    tmp_path, monkeypatch, files, threads, expected
):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(environment, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert environment.cores() == expected
