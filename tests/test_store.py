import errno
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import maker
from hypothesis import given
from hypothesis import strategies as st

from helpers import StudyError
from helpers.files import Damaged, read_record, write_record
from helpers.jobs.needs import model_jobs
from helpers.passes.base import Job
from helpers.passes.replay import trace_states
from helpers.results.tables import Results
from helpers.store import Entry, Shard, entries
from helpers.study.passes import passes
from helpers.study.workers import share_out
from helpers.tasks.selection import Selection

FIXTURE = Path(__file__).parent / "fixtures" / "format-1"


def shard(index):
    return Shard({"rows": pd.DataFrame({"k": [index]})}, {"x": np.full((1, 3), index)})


@pytest.fixture
def entry(tmp_path):
    return Entry.at(tmp_path, "states", {"a": 1}, 3)


def test_workers_on_one_entry_make_each_shard_once(entry):
    made = []

    def slow(index):
        made.append(index)
        time.sleep(0.05)
        return shard(index)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: entry.fill(slow), range(4)))
    assert (
        made == entry.table().k.tolist() == entry.array("x")[:, 0].tolist() == [0, 1, 2]
    )


@pytest.mark.parametrize(
    "name", ["00001.rows.parquet", "00001.safetensors", "00001.json", "spec.json"]
)
def test_damage_is_named_and_the_next_run_repairs_it(entry, name):
    before, path, made = entry.fill(shard).digest, entry.folder / name, []
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(StudyError, match=f"Damaged shard: .*{name}"):
        entry.fill(shard)
    assert entry.fill(lambda index: made.append(index) or shard(index)).digest == before
    assert made == [1] * (name != "spec.json")


def test_a_full_disk_keeps_finished_shards_and_leaves_no_scraps(entry, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def make(index):
        if index == 1:
            monkeypatch.setattr(os, "fsync", full)
        return shard(index)

    with pytest.raises(StudyError, match="No space left"):
        entry.fill(make)
    assert entry.missing() == [1, 2] and not list(entry.folder.glob("*.partial"))
    monkeypatch.undo()
    assert entry.fill(shard).table().k.tolist() == [0, 1, 2]


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_any_changed_byte_of_a_record_is_noticed(tmp_path_factory, place, flip):
    write_record(
        path := tmp_path_factory.mktemp("record") / "a.json", {"x": [1.5, "é"]}
    )
    data = bytearray(path.read_bytes())
    data[place % len(data)] ^= flip
    path.write_bytes(data)
    with pytest.raises(Damaged):
        read_record(path)


def test_a_changed_setting_never_reuses_stale_data(project):
    replay, traces = Job("replay", "chains"), Job("traces", "chains")
    maker().ensure(replay)
    for override, left in {
        "model.sampling.seed=1": [1, 1],
        "model.precision=bf16": [1, 1],
        "study.max_new_tokens=5": [1, 1],
        "task.seed=1": [1, 1],
        "task.instruction=Go": [1, 1],
        "model.server={url:x,precision:bf16}": [1, 1],
        "model.layers=[0,3]": [0, 1],
        "markers=[wait]": [0, 1],
        "probe.seeds=2": [0, 0],
        "machine.batch_tokens=99": [0, 0],
    }.items():
        changed = maker(override)
        assert [changed.stored.share_left(job) for job in (traces, replay)] == left, (
            override
        )


def test_changed_weights_or_problem_files_are_noticed(project, checkpoint):
    folder, file = shutil.copytree(checkpoint(), project / "model"), project / "own.csv"
    file.write_text("prompt,depth\na,1\nb,2")
    own, job = (
        [f"model.id={folder}", "task=custom", f"task.path={file}"],
        Job("prompts", "custom"),
    )
    maker(*own).ensure(job)
    (weights := folder / "model.safetensors").touch()
    assert maker(*own).stored.share_left(job) == 0
    file.write_text("prompt,depth\na,1\nc,2")
    assert maker(*own).stored.share_left(job) == 1
    maker(*own).ensure(job)
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    assert maker(*own).stored.share_left(job) == 1


def test_every_precision_replays_the_same_traces(project):
    own = maker()
    found = [own.ensure(Job("replay", "chains", p)) for p in (None, "nf4", "bf16")]
    assert (
        len({e.spec["traces"] for e in found})
        == len(entries(own.model.config.store, "traces"))
        == 1
    )
    assert len({e.digest for e in found}) == 3


@pytest.mark.parametrize(
    "pattern", ["pins/model*", "traces/*/spec.json", "traces/*/0*.json"]
)
def test_a_damaged_record_is_repaired_by_the_next_run(project, pattern):
    entry = maker().ensure(job := Job("traces", "chains"))
    [path] = (project / "data/store").glob(pattern)
    path.write_text("{")
    with pytest.raises(StudyError, match="Run again"):
        maker().ensure(job)
    assert maker().ensure(job) == entry and read_record(path)


def test_a_failed_precision_does_not_cost_the_other_jobs(project, monkeypatch):
    def overflowing(subject, *arguments):
        if subject.precision == "fp16":
            raise StudyError("Non-finite states.")
        return trace_states(subject, *arguments)

    monkeypatch.setattr("helpers.passes.replay.trace_states", overflowing)
    more = ["study.notebooks={4_geometry:[tiny]}", "study.precisions.tiny=[fp16,int8]"]
    own = maker(*more)
    assert (
        passes(own.model.config.overrides, "tiny")
        == "replay of chains fp16: Non-finite states."
    )
    left = filter(own.stored.share_left, model_jobs(own.model.config, "tiny"))
    assert list(left) == [Job("replay", "chains", "fp16")]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_study_for_gpus_does_not_fall_back_to_the_cpu(project):
    said = passes(maker("costs.hardware=H100").model.config.overrides, "tiny")
    assert said.count("sees no GPU") == 1


def test_a_layer_out_of_range_stops_before_weights_load(project):
    with pytest.raises(StudyError, match="layer 4 is out of range"):
        _ = maker("model.layers=[1,4]").model.checkpoint


def test_cards_are_never_shared_and_a_model_can_take_two():
    busy, most, lock = set(), [], threading.Lock()

    def job(name, cards):
        with lock:
            assert not busy & set(cards)
            busy.update(cards)
            most.append(len(busy))
        time.sleep(0.03)
        busy.difference_update(cards)
        return len(cards)

    wants = {"a": 1, "b": 2, "c": 2, "d": 1, "e": 1}
    assert share_out(wants, ["0", "1", "2"], 3, job) == wants and max(most) == 3
    assert share_out({"b": 2}, ["0"], 1, job) == {"b": 1}


def test_a_store_and_results_of_format_1_open_whole():
    """This fixture is never regenerated: later releases must read it as it is."""
    stored = {entry.name: entry for entry in entries(FIXTURE / "store")}
    assert not [found for entry in stored.values() for found in entry.damage()]
    results = Results([FIXTURE / "results" / "tiny"])
    [manifest] = results.manifests.values()
    assert {name: entry.digest for name, entry in stored.items()} == {
        name: about.digest for name, about in manifest.inputs.items()
    }
    [problems], [traces], [states], [fits] = (
        entries(FIXTURE / "store", kind)
        for kind in ("problems", "traces", "states", "fits")
    )
    ids = [problem.id for problem in Selection.open(problems).depth]
    assert traces.table().id.tolist() == states.table().id.tolist() == ids
    assert states.array("mean/3").shape == (10, 64)
    assert Entry.at(FIXTURE / "store", "states", states.spec, 1).folder == states.folder
    expected = fits.table().groupby("geometry").spearman.mean()
    np.testing.assert_allclose(results.table("training").spearman, expected, atol=1e-4)


def test_the_untrained_control_is_the_same_after_the_trained_model(project):
    control = Job("prompts", "chains", untrained=True)
    runner = maker()
    trained = runner.ensure(Job("prompts", "chains"))
    network = runner.runtime.held().network
    after = runner.ensure(control)
    assert runner.runtime.held(untrained=True).network is network
    assert after.digest == maker("root=alone").ensure(control).digest
    runner.ensure(Job("prompts", "chains_matched"))
    assert runner.runtime.held().network is not network and not trained.missing()
