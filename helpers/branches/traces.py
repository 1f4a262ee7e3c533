"""Describes what a model wrote for one task."""

import pandas as pd

from helpers.branches.views import View
from helpers.models.text import after_thinking
from helpers.passes.base import Job
from helpers.run import Run
from helpers.tasks.answers import grade

THINK = ("closed", "empty", "cut_off", "no_opener")


def trace_summary(run: Run, task: str) -> dict:
    """Counts and shares that describe one task's traces."""
    entry = run.stored(Job("traces", task))
    rows = View(run, Job("replay", task)).rows
    traces = entry.table()
    ran = traces[traces.stop != "too_long"]
    # Judged afresh, so that a better answer check needs no new traces.
    answers = {problem.id: problem.answer for problem in run.selection(task).depth}
    grades = [
        grade(after_thinking(row.text, row.think), answers[row.id], row.stop == "end")
        for row in ran.itertuples()
        if answers[row.id] is not None
    ]
    return {
        "task": task,
        "engine": entry.spec["engine"],
        "precision": entry.spec["precision"],
        "problems": len(traces),
        "too_long": len(traces) - len(ran),
        "accuracy": pd.Series([g is True for g in grades], dtype=float).mean(),
        "wrong": pd.Series([g is False for g in grades], dtype=float).mean(),
        "unread": pd.Series([g is None for g in grades], dtype=float).mean(),
        "truncated": (ran.stop == "length").mean(),
        "mean_tokens": rows.trace_tokens.mean(),
        "marker_share": rows.markers.sum() / max(1, rows.trace_tokens.sum()),
        "no_marker": int((rows.markers == 0).sum()),
        **{f"think_{status}": int((ran.think == status).sum()) for status in THINK},
    }
