"""`study traces`: what the models wrote, with the thinking tokens marked."""

from collections.abc import Iterator
from itertools import islice

import pandas as pd

from helpers.errors import StudyError, unknown
from helpers.models.replies import graded, loops, with_markers
from helpers.redaction import printable
from helpers.settings import Config
from helpers.study.costs import Planner
from helpers.study.status import written
from helpers.tasks.problem import Problem

KINDS = ("right", "wrong", "unread", "cut-off", "looping")


def _kinds(trace: pd.DataFrame, problem: Problem) -> list[str]:
    """Say which of KINDS a table's one trace is."""
    kinds = []
    if problem.answer is not None:
        [grade] = graded(trace, [problem])
        kinds.append("unread" if pd.isna(grade) else "right" if grade else "wrong")
    if trace.stop.item() == "length":
        kinds.append("cut-off")
    if loops(trace.text.item()):
        kinds.append("looping")
    return kinds


def _pages(
    planner: Planner, name: str, id: str | None, only: str | None
) -> Iterator[str]:
    config = planner.config
    for task, traces, problems in written(planner, name):
        by_id = {problem.id: problem for problem in problems}
        for place, row in enumerate(traces.itertuples()):
            is_wanted = row.id == id if id else task == config.study.task
            if not is_wanted:
                continue
            problem = by_id[row.id]
            kinds = _kinds(traces.iloc[[place]], problem)
            if only is None or only in kinds:
                about = ", ".join(
                    [f"{len(row.trace_ids)} tokens", f"stop: {row.stop}", *kinds]
                )
                yield printable(
                    f"=== {name}, {task}, {row.id} ({about})\n{problem.prompt}\n"
                    f"--- depth {problem.depth}, right answer {problem.answer}\n"
                    f"{with_markers(row.text, config.markers)}\n"
                )


def traces(config: Config, count: int, id: str | None, only: str | None) -> str:
    """Some traces of each model on the main task, or those of one problem."""
    if only and only not in KINDS:
        raise unknown("kind of trace", only, KINDS)
    planner = Planner(config)
    pages = [
        page
        for name in config.models
        for page in islice(_pages(planner, name, id, only), count)
    ]
    if not pages:
        raise StudyError(
            f"The store has no such trace for the study {config.study.name}. "
            "`study status` lists what it has."
        )
    return "\n".join(pages)
