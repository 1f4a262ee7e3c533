"""Describes what a model wrote for one task."""

import pandas as pd
from scipy.stats import binomtest

from helpers.branches.views import View
from helpers.models.replies import chance, shares
from helpers.passes.base import Job
from helpers.probes.intervals import Interval
from helpers.results.evidence import Unmeasured
from helpers.run import Run
from helpers.tasks.problem import Problem

THINK = ("closed", "empty", "cut_off", "no_opener")


def trace_summary(run: Run, task: str) -> dict:
    """The counts and shares that describe one task's traces."""
    entry = run.stored(Job("traces", task))
    traces = entry.table()
    problems = run.problems(Job("traces", task))
    rows = View(run, Job("replay", task)).rows
    think = traces.think[traces.id.isin(rows.id)]
    return {
        "task": task,
        "engine": entry.spec["engine"],
        "precision": entry.spec["precision"],
        "problems": len(traces),
        "too_long": (traces.stop == "too_long").sum(),
        "refused": (traces.stop == "refused").sum(),
        "chance": chance(problems),
        **shares(traces, problems),
        "marker_share": rows.markers.sum() / max(1, rows.trace_tokens.sum()),
        "no_marker": (rows.markers == 0).sum(),
        **{f"think_{status}": (think == status).sum() for status in THINK},
    }


def accuracy(rows: pd.DataFrame, problems: list[Problem]) -> Interval | Unmeasured:
    """The share of right answers, with Wilson's interval.

    Args:
        rows: A row for each problem, with the column `correct`.
        problems: The problems, in the same order.
    """
    answered = [problem.answer is not None for problem in problems]
    if not any(answered):
        return Unmeasured("the task has no answers")
    right = rows.correct[answered].fillna(False)
    test = binomtest(int(right.sum()), len(right))
    low, high = test.proportion_ci(method="wilson")
    return Interval(test.statistic, low, high)


def above_chance(view: View) -> Interval | Unmeasured:
    """Accuracy less that of the commonest answer."""
    if isinstance(found := accuracy(view.rows, view.problems), Unmeasured):
        return found
    guess = chance(view.problems)
    return Interval(found.estimate - guess, found.low - guess, found.high - guess)
