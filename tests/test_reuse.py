"""No trace is paid for twice. A server on loopback counts what is asked of it."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from conftest import TRACES, maker
from hypothesis import given
from hypothesis import strategies as st

from helpers import StudyError
from helpers.config import load_config
from helpers.files import digest, file_digest, write_record
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import model_jobs
from helpers.models import decoding
from helpers.models.model import Model
from helpers.passes.base import Job
from helpers.passes.traces.archive import Archive
from helpers.results.tables import Results
from helpers.results.verify import verify
from helpers.settings import Task
from helpers.store import Entry, entries
from helpers.study.heartbeat import active
from helpers.study.preflight import check_model
from helpers.study.runner import run_study
from helpers.study.status import asked_or_last, status
from helpers.tasks import chains
from helpers.tasks.load import with_depth
from helpers.tasks.selection import Selection

FIXTURE = Path(__file__).parent / "fixtures" / "format-1" / "store"


def test_only_new_problems_are_generated(server, project):
    assert server.requests() == 30
    first = server.table
    assert server.maker("study.problems=45").stored.share_to_compute(TRACES) == 15 / 45
    assert server.requests("study.problems=45") == 15
    assert len(server.table.merge(first, on=["id", "text"])) == 30
    for free in "study.problems=12", "study.shard=7", "study.max_new_tokens=50":
        assert server.requests(free) == 0
    assert server.table.text.equals(first.text)
    assert server.requests("model.sampling.seed=1") == 30
    assert not list(project.glob("data/store/journal/*/*.jsonl"))


def test_settings_that_greedy_decoding_ignores_generate_nothing(server):
    greedy = "model.sampling.temperature=0"
    assert server.requests(greedy) > 0
    for ignored in "seed=4", "top_p=0.5", "top_k=3":
        assert server.requests(greedy, f"model.sampling.{ignored}") == 0
    assert server.requests(greedy, "model.sampling.repetition_penalty=1.2") > 0


def test_cut_off_traces_go_on_and_longer_ones_are_cut(server):
    server.length = 99
    server.requests()
    short = server.table
    assert server.requests("study.max_new_tokens=10") == 30
    assert {body["max_tokens"] for body in server.bodies} == {4}
    assert [ids[:6].tolist() for ids in server.table.trace_ids] == [
        ids.tolist() for ids in short.trace_ids
    ]
    assert server.requests("study.max_new_tokens=8") == 0
    assert set(server.table.trace_ids.map(len)) == {8}


def test_a_store_that_grew_is_the_store_that_was_made_at_once(project):
    maker("study.max_new_tokens=3").ensure(TRACES)
    maker("study.problems=8", "study.max_new_tokens=9").ensure(TRACES)
    grown = maker("study.problems=12").ensure(TRACES)
    assert (
        grown.digest == maker("study.problems=12", "root=at_once").ensure(TRACES).digest
    )
    assert sum(receipt["generated"] for receipt in grown.receipts()) <= 4 * 6


def test_a_crash_keeps_the_tokens_of_unfinished_traces(project, monkeypatch):
    step = decoding.Decoder._step

    def crash_at_the_fourth(decoder):
        if decoder.steps == 3:
            raise KeyboardInterrupt
        step(decoder)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(decoding, "SAVE_SECONDS", 0)
        patched.setattr(decoding.Decoder, "_step", crash_at_the_fourth)
        maker().ensure(TRACES)
    preview = TRACES.model_pass.so_far(maker().stored.work(TRACES))
    assert not any(stop == "length" for stop in preview.get("stop", []))

    resumed = maker().ensure(TRACES)
    at_once = maker("root=at_once").ensure(TRACES)
    assert resumed.digest == at_once.digest
    generated = sum(receipt["generated"] for receipt in resumed.receipts())
    assert 0 < generated < sum(receipt["generated"] for receipt in at_once.receipts())
    assert not list(project.glob("data/store/journal/*/*.jsonl"))


def test_a_server_error_after_8_leaves_22(server, project):
    server.fault = lambda _: len(server.bodies) > 8 and (500, b"down")
    with pytest.raises(StudyError, match=r"status 500.*22 are left"):
        server.requests()
    assert len(server.bodies) < 30
    [journal] = project.glob("data/store/journal/*/*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'["torn')
    server.fault = lambda _: None
    assert server.requests() == 22 and len(server.table) == 30


def test_ctrl_c_after_8_leaves_22_and_status_sees_the_run(server, project):
    release = threading.Event()
    server.fault = lambda _: len(server.bodies) > 8 and release.wait(120) and None
    command = [Path(sys.executable).with_name("study"), "run", "study=tiny"]
    run = subprocess.Popen(
        [*command, *server.overrides], stderr=subprocess.PIPE, start_new_session=True
    )
    config = server.maker().model.config
    try:
        while not any(state["done"] == 8 for state in active(config.layout)):
            assert run.poll() is None
            time.sleep(0.1)
        said = status(asked_or_last([]))
        os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate(timeout=30)  # ends when the worker does too
    finally:
        run.kill()
        release.set()
    assert "tiny: traces of chains, 8 of 30 done" in said and "tokens a second" in said
    assert "8 of 30" in said.partition("marker rate")[2]
    assert run.returncode == 130 and b"Stopped" in errors and b"Traceback" not in errors
    assert "Nothing is running" in status(config)
    assert "Stopped" in (config.layout.runs / "tiny" / "study.log").read_text()
    assert "127.0.0.1" not in (config.layout.runs / "last.json").read_text()
    server.fault = lambda _: None
    assert server.requests() == 22


def test_one_refused_prompt_is_named_and_can_be_asked_again(server, capsys):
    server.fault = lambda _: len(server.bodies) == 4 and (400, b"too long")
    assert server.requests() == 30
    [refused] = server.table.id[server.table.stop == "refused"]
    said = capsys.readouterr().out
    assert f"refused {refused!r}: status 400, too long" in said
    assert "first 20 traces of chains to finish: accuracy" in said
    assert server.maker().ensure(Job("replay", "chains")).table().kept.sum() == 29
    server.fault = lambda _: None
    assert check_model(server.maker("stage=traces").stored)
    assert server.requests() == 1 and set(server.table.stop) == {"end"}


def test_a_server_that_refuses_many_prompts_is_an_error(server):
    server.fault = lambda _: len(server.bodies) > 20 and (400, b"too long")
    with pytest.raises(StudyError, match="refused 10 prompts"):
        server.requests()
    server.fault = lambda _: None
    assert server.requests() == 10


def test_a_damaged_trace_is_never_reused(server, project):
    server.requests()
    path = next(project.glob("data/store/traces/*/00001.rows.parquet"))
    pd.read_parquet(path).assign(text="forged").to_parquet(path)
    assert server.requests("study.shard=7") == 5 and "forged" not in set(
        server.table.text
    )


def test_the_traces_of_format_1_are_reused():
    [entry] = entries(FIXTURE, "traces")
    problems = Selection.open(entries(FIXTURE, "problems")[0]).depth
    archive = Archive(Entry.at(FIXTURE, "traces", {**entry.spec, "problems": "more"}))
    new = chains.generate(Task(reader="chains", seed=9), 2)
    assert archive.unfinished(problems + new) == new
    found = archive.traces(map(archive.key, problems))
    assert [found[archive.key(p)].text for p in problems] == entry.table().text.tolist()


@pytest.fixture
def folder(project, checkpoint):
    return shutil.copytree(checkpoint(), project / "models" / "mine")


def test_a_notes_file_changes_no_revision(folder):
    maker("model.id=models/mine").ensure(TRACES)
    for name in "notes.txt", "README.md", "results.json":
        (folder / name).write_text("Tried at 3e-4.")
    assert maker("model.id=models/mine").stored.share_left(TRACES) == 0


def test_a_folder_keeps_the_revision_that_the_first_release_gave_it(folder, project):
    (folder / "README.md").write_text("Mine.")
    then = digest({path.name: file_digest(path) for path in folder.iterdir()})
    pin = project / f"data/store/pins/model-{digest([str(folder), None])[:20]}.json"
    write_record(pin, {"revision": then, "stamp": "earlier"})
    (folder / "notes.txt").write_text("Added since.")
    assert maker("model.id=models/mine").model.checkpoint.revision == then
    (folder / "README.md").write_text("Edited.")
    (folder / "config.json").touch()
    assert maker("model.id=models/mine").model.checkpoint.revision == then


def test_a_relative_folder_is_not_needed_at_home(folder, project, monkeypatch):
    made = maker("model.id=models/mine").ensure(TRACES)
    shutil.rmtree(folder)
    monkeypatch.chdir(project.rename(project.with_name("home")))
    at_home = maker("model.id=models/mine", "stage=notebooks")
    assert at_home.ensure(TRACES).name == made.name


POOL = chains.generate(Task(reader="chains"), 90)


@given(st.integers(1, 90), st.integers(0, 30), st.integers(0, 5))
def test_samples_nest_as_they_grow(count, more, seed):
    assert with_depth(POOL, count + more, seed)[:count] == with_depth(POOL, count, seed)


def test_a_run_that_forgets_its_server_stops_and_names_the_setting(server, project):
    server.fault = lambda _: len(server.bodies) > 8 and (500, b"down")
    with pytest.raises(StudyError):
        server.requests()  # which leaves traces only in the journal
    for stage in "all", "notebooks":
        config = load_config(["study=tiny", "study.problems=40", f"stage={stage}"])
        with pytest.raises(StudyError, match=r"8 of.*model.server=.*regenerate=true"):
            run_study(config)
    assert not list(project.glob("data/store/states/*"))
    assert not maker("regenerate=true", "study.problems=30").ensure(TRACES).missing()
    assert not maker("study.problems=30").ensure(TRACES).missing()


def test_fewer_traces_than_prompts_are_those_of_a_smaller_study(server):
    assert server.requests("study.traces=12") == 12
    assert server.requests("study.traces={chains:20}") == 8
    assert server.requests("study.traces=20", "study.problems=40") == 0
    some = server.maker("study.traces=12")
    assert len(some.ensure(Job("replay", "chains")).table()) == 12
    assert len(some.ensure(Job("prompts", "chains")).table()) == 30
    assert server.requests() == 10


def test_a_store_with_a_journal_and_weights_opens_with_nothing_remade(project):
    """This fixture is never regenerated: later releases must read it as it is."""
    shutil.copytree(
        FIXTURE.parents[1] / "format-1-journal", project, dirs_exist_ok=True
    )
    (project / "own.csv").unlink()
    for name in "old", "tuned":
        config = load_config(["study=old", "stage=notebooks"])
        stored = ModelStore(Model(config, name))
        assert not any(map(stored.share_left, model_jobs(config, name)))
    assert not stored.model.finetuned.entry.missing()
    assert len(Results([config.layout.results]).table("training")) == 4
    assert verify(config)[1]
    crashed = load_config(["study=old", "stage=notebooks", "model.sampling.seed=1"])
    stored = ModelStore(Model(crashed, "old"))
    job = Job("traces", "custom")
    assert (stored.share_left(job), stored.share_to_compute(job)) == (1, 0)


def test_skipping_trace_controls_leaves_every_other_reading():
    def jobs(skip):
        config = load_config(["study=small", f"study.skip_trace_controls={skip}"])
        return set(map(str, model_jobs(config, "smollm2_135m_instruct")))

    controls = {f"replay of chains {how}" for how in ("untrained", "int8", "nf4")}
    assert jobs(True) == jobs(False) - controls and controls < jobs(False)
