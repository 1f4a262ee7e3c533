"""Whatever a user does in whatever order, no trace is lost or paid for twice."""

import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from helpers import StudyError
from helpers.config import load_config
from helpers.errors import WouldWaste
from helpers.passes.base import Job
from helpers.results.verify import verify
from helpers.run import Run
from helpers.study.clean import clean

FILES = ("one", "two")
CHANGES = st.sampled_from(
    [
        *(("study.problems", n) for n in (4, 8)),
        *(("study.max_new_tokens", n) for n in (2, 9)),
        ("study.shard", 3),
        ("study.traces", 3),
        ("model.sampling.seed", 1),
        ("task.path", "two/dev.csv"),
    ]
)


class Study(RuleBasedStateMachine):
    def __init__(self, server, tmp_path):
        super().__init__()
        self.server = server
        self.root = Path(mkdtemp(dir=tmp_path))
        self.overrides = {"task.path": "one/dev.csv", "study.problems": 6}
        self.paid = Counter()  # for each token of each trace, how often it was sent
        self.finished = []  # the overrides of every run that ended well
        server.length = 99

    def words(self, overrides, served=True):
        own = [f"{key}={value}" for key, value in overrides.items()]
        return [
            f"root={self.root}",
            "task=custom",
            *self.server.overrides[:served],
            *own,
        ]

    def attempt(self, words, crash_after=99):
        bodies = self.server.bodies = []
        self.server.fault = lambda _: len(bodies) > crash_after and (500, b"down")
        try:
            run = Run("count", "tiny", "tiny", words)
            run.keep("count", run.stored(Job("traces", "custom")).table()[["id"]])
            run.finish()
        finally:
            for body in bodies[:crash_after]:
                length = len(body["prompt"])
                start = self.start_of(body)
                for place in range(length, length + body["max_tokens"]):
                    self.paid[start, place] += 1

    def start_of(self, body):
        """The prompt and seed of the trace that a request begins or goes on with."""
        for prompt, seed in {start for start, _ in self.paid}:
            more = len(body["prompt"]) - len(prompt)
            if (
                tuple(body["prompt"][: len(prompt)]) == prompt
                and body["seed"] - more == seed
            ):
                return prompt, seed
        return tuple(body["prompt"]), body["seed"]

    @initialize()
    def first_run(self):
        self.run()

    @rule()
    def run(self):
        self.attempt(self.words(self.overrides))
        self.finished.append(dict(self.overrides))

    @rule(change=CHANGES)
    def change_and_run(self, change):
        self.overrides.update([change])
        self.run()

    @rule(change=CHANGES, after=st.integers(0, 3))
    def change_and_crash(self, change, after):
        self.overrides.update([change])
        with suppress(StudyError):
            self.attempt(self.words(self.overrides), after)

    @rule()
    def forget_the_server(self):
        with pytest.raises(WouldWaste):
            self.attempt(self.words(self.finished[-1], served=False))

    @rule(discard=st.booleans())
    def clean_and_verify(self, discard):
        if discard:
            shutil.rmtree(self.root / "results", ignore_errors=True)
        config = load_config(["study=tiny", f"root={self.root}"])
        clean(config, ["traces", "states", "fits", "replaced"])
        assert verify(config)[1]

    @invariant()
    def nothing_is_paid_twice_and_no_table_is_mixed(self):
        assert set(self.paid.values()) <= {1}
        for path in self.root.glob("results/*/count/tiny/count.csv"):
            [name] = set(pd.read_csv(path).id.str[:3])
            assert f"task.path={name}/" in path.with_name("manifest.json").read_text()

    def teardown(self):
        for overrides in self.finished:
            self.attempt(self.words(overrides))
            assert not self.server.bodies


@pytest.mark.usefixtures("counting_notebook")
def test_no_order_of_runs_crashes_and_cleaning_wastes_a_trace(
    project, server, tmp_path
):
    for name in FILES:
        rows = [f"{name}{k},Is {name} {k} shy?,{k % 2 + 1}" for k in range(8)]
        (project / name).mkdir()
        (project / name / "dev.csv").write_text("\n".join(["id,prompt,depth", *rows]))
    sizes = settings(max_examples=6, stateful_step_count=7)
    run_state_machine_as_test(lambda: Study(server, tmp_path), settings=sizes)
