"""The problems of a task that a study uses, and their copy in the store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from helpers.errors import unknown
from helpers.files import digest, read_pin, write_record
from helpers.settings import Config, Task
from helpers.store import Entry, Shard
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


def problem_count(config: Config, name: str) -> int:
    """How many problems of a task get traces."""
    study = config.study
    return study.problems if name in study.main_tasks else study.task_problems


def _pointer(config: Config, name: str) -> Path:
    counts = problem_count(config, name), config.study.task_problems
    key = digest([described(config.tasks[name]), counts])[:20]
    return config.store / "pins" / f"task-{key}.json"


def at_hand(config: Config, name: str) -> bool:
    """Whether `select` needs no download."""
    local = is_local(config.tasks[name], config.datasets)
    return local or config.rehearse or _pointer(config, name).exists()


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

    def keep(self, config: Config, name: str) -> "Selection":
        """Store it, so that another machine can refit without the dataset."""

        def make(_: int) -> Shard:
            rows = [("depth", problem.to_json()) for problem in self.depth]
            rows += [("graphs", problem.to_json()) for problem in self.graphs]
            return Shard({"rows": pd.DataFrame(rows, columns=["use", "problem"])})

        self.entry.fill(make)
        write_record(_pointer(config, name), {"entry": self.entry.name})
        return self


def select(config: Config, name: str) -> Selection:
    """From the task's files if they are here, else from the store or a download."""
    task, count = config.tasks[name], problem_count(config, name)
    if not is_local(task, config.datasets):
        pointer = read_pin(_pointer(config, name))
        if config.rehearse and not task.path:
            task = STAND_IN
        elif pointer and (not task.path or config.stage == "notebooks"):
            folder = config.store / pointer["entry"]
            if (folder / "spec.json").exists() and not Entry.open(folder).missing():
                return Selection.open(Entry.open(folder))
    reading = load(task, config.datasets, count)
    depth = with_depth(reading.problems, count, task.seed)
    depth = depth if len({problem.depth for problem in depth}) > 1 else []
    graphs = with_graphs(reading.problems, config.study.task_problems, task.seed)
    spec = {"task": described(task), "read": len(reading.problems)}
    spec["skipped"] = dict(reading.skipped)
    if reading.without_depth:
        spec["without_depth"] = reading.without_depth
    spec["content"] = digest([[p.to_json() for p in part] for part in (depth, graphs)])
    return Selection(depth, graphs, Entry.at(config.store, "problems", spec))


class Selections(dict[str, Selection]):
    """Each task's selection by name, read on first use."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def __missing__(self, name: str) -> Selection:
        if name not in self.config.tasks:
            raise unknown("task for this study", name, self.config.tasks)
        self[name] = select(self.config, name)
        return self[name]
