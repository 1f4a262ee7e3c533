"""The problems of a task that a study uses, and their copy in the store."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from helpers.errors import StudyError, unknown
from helpers.files import digest, read_pin, write_record
from helpers.settings import Study, Task
from helpers.store import Entry, Shard, pin_path, readable_entries
from helpers.tasks.load import load, with_depth, with_graphs
from helpers.tasks.problem import Problem
from helpers.tasks.sources import is_local

STAND_IN = Task(reader="chains", form="distractors")  # in a rehearsal, for a download


def described(task: Task) -> dict:
    """A task's settings, without the places where its files are kept."""
    names = [task.path.name] if task.path else [s.file for s in task.sources]
    unused = set() if task.hub else {"hub", "subset", "split"}
    settings = task.model_dump(exclude={"path", "sources", *unused})
    settings["files"] = names
    return settings


@dataclass(frozen=True)
class Selection:
    """Problems picked for the two kinds of probe.

    Attributes:
        depth: For traces and the depth probe. Empty if depth does not vary.
        graphs: For the graph probe.
        entry: Where they are stored. Its spec has the `task`'s settings, how many
            problems were `read`, and how many records were `skipped` and why.
    """

    depth: list[Problem]
    graphs: list[Problem]
    entry: Entry

    @classmethod
    def open(cls, entry: Entry) -> "Selection":
        """A selection that is already stored."""
        entry.check()
        rows = entry.table()
        depth, graphs = (
            [Problem.from_json(line) for line in rows.problem[rows.use == use]]
            for use in ("depth", "graphs")
        )
        return cls(depth, graphs, entry)

    @cached_property
    def _depth_digest(self) -> str:
        return digest([problem.to_json() for problem in self.depth])

    def digest_of(self, problems: list[Problem]) -> str:
        """Hash some of its problems. The hash of all of `depth` is worked out once."""
        if problems is self.depth:
            return self._depth_digest
        return digest([problem.to_json() for problem in problems])

    def keep(self) -> None:
        """Store the problems, so that another machine can refit without the dataset."""

        def make(_: int) -> Shard:
            rows = [("depth", problem.to_json()) for problem in self.depth]
            rows += [("graphs", problem.to_json()) for problem in self.graphs]
            return Shard({"rows": pd.DataFrame(rows, columns=["use", "problem"])})

        self.entry.fill(make)

    def nests_with(self, other: "Selection") -> bool:
        """Whether the two could be a smaller and a larger sample of one file."""
        own, others = (
            {p.to_json() for p in s.depth or s.graphs} for s in (self, other)
        )
        return own <= others or others <= own


@dataclass
class Selections:
    """Each task's selection by name, read on first use.

    Attributes:
        tasks: The settings of each task.
        study: The sizes of the samples.
        datasets: The folder of public datasets.
        store: Where selections are kept.
        rehearse: Whether generated problems replace a dataset that is not at hand.
        stored_files: Whether the stored copy may stand for a task's own missing file.
    """

    tasks: dict[str, Task]
    study: Study
    datasets: Path
    store: Path
    rehearse: bool = False
    stored_files: bool = False
    read: dict[str, Selection] = field(default_factory=dict)
    _smaller: dict[tuple, "Selections"] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> Selection:
        if name not in self.tasks:
            raise unknown("task for this study", name, self.tasks)
        if name not in self.read:
            self.read[name] = self._select(name)
        return self.read[name]

    def at_most(self, name: str, count: int | None) -> "Selections":
        """The selections of a study whose sample of a task is at most `count`."""
        if count is None or count >= self.study.problem_count(name):
            return self
        size = "problems" if name in self.study.main_tasks else "task_problems"
        if (size, count) not in self._smaller:
            study = self.study.model_copy(update={size: count})
            self._smaller[size, count] = replace(self, study=study, read={})
        return self._smaller[size, count]

    def _pin(self, name: str, *path: str) -> Path:
        """The record that says which entry a task's settings last gave."""
        counts = self.study.problem_count(name), self.study.task_problems
        key = [described(self.tasks[name]), counts, *path]
        return pin_path(self.store, "task", key)

    def _own_pins(self, name: str) -> list[Path]:
        """Two files can share a name, so a task's own file is pinned by its path."""
        pins = [self._pin(name, path) for path in self.tasks[name].path_names]
        return pins or [self._pin(name)]

    def keep(self, name: str) -> Selection:
        """Store a task's selection, and pin it."""
        self[name].keep()
        for pin in self._own_pins(name):
            write_record(pin, {"entry": self[name].entry.name})
        return self[name]

    def at_hand(self, name: str) -> bool:
        """Whether a task's problems can be had with no download."""
        if self.rehearse or is_local(self.tasks[name], self.datasets):
            return True
        return any(pin.exists() for pin in [*self._own_pins(name), self._pin(name)])

    def _pinned(self, pin: Path) -> Selection | None:
        if record := read_pin(pin):
            folder = self.store / record["entry"]
            if (folder / "spec.json").exists() and not Entry.open(folder).missing():
                return Selection.open(Entry.open(folder))
        return None

    def _stored(self, name: str) -> Selection | None:
        for pin in self._own_pins(name):
            if selection := self._pinned(pin):
                return selection
        # Earlier stores pinned a file by its name alone, which another file may share.
        selection = self._pinned(self._pin(name))
        if selection is None:
            return None
        for entry in readable_entries(self.store, "problems"):
            is_alike = entry.spec["task"] == selection.entry.spec["task"]
            if is_alike and not Selection.open(entry).nests_with(selection):
                raise StudyError(
                    f"{self.tasks[name].path} does not exist, and the store has the "
                    "problems of several files of that name. Copy the file here."
                )
        return selection

    def _select(self, name: str) -> Selection:
        """Read a task's files if they are here, else the store or a download."""
        task = self.tasks[name]
        if not is_local(task, self.datasets):
            if self.rehearse and not task.path:
                task = STAND_IN
            elif (self.stored_files or not task.path) and (found := self._stored(name)):
                return found
        count = self.study.problem_count(name)
        reading = load(task, self.datasets, count)
        depth = with_depth(reading.problems, count, task.seed)
        if len({problem.depth for problem in depth}) < 2:
            depth = []
        graphs = with_graphs(reading.problems, self.study.task_problems, task.seed)
        spec = {
            "task": described(task),
            "read": len(reading.problems),
            "skipped": dict(reading.skipped),
            "content": digest(
                [[p.to_json() for p in part] for part in (depth, graphs)]
            ),
        }
        if reading.without_depth:
            spec["without_depth"] = reading.without_depth
        return Selection(depth, graphs, Entry.at(self.store, "problems", spec))
