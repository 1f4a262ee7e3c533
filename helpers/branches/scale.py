"""Notebooks 1 and 7: the layer sweep, with its traces and layer statistics."""

import numpy as np
import pandas as pd

from helpers.analysis.statistics import layer_statistics
from helpers.branches.baselines import baseline_scores, with_baselines
from helpers.branches.views import View, estimate, gap, main_view, stacked
from helpers.jobs import Job
from helpers.models.text import after_thinking
from helpers.run import Run
from helpers.tasks.answers import grade

THINK = ("closed", "empty", "cut_off", "no_opener")


def trace_summary(run: Run, task: str) -> dict:
    """Counts and shares that describe one task's traces."""
    entry, rows = run.stored(Job("traces", task)), View(run, Job("replay", task)).rows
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
    } | {f"think_{status}": int((ran.think == status).sum()) for status in THINK}


def traces(run: Run) -> pd.DataFrame:
    """The traces of the main and the length-matched task."""
    tasks = dict.fromkeys([run.study.task, run.study.matched_task])
    return run.keep("traces", pd.DataFrame([trace_summary(run, t) for t in tasks]))


def layer_sweep(run: Run) -> pd.DataFrame:
    """Both geometries at each layer, on natural and on length-matched problems."""
    natural, even = main_view(run), View(run, Job("replay", run.study.matched_task))
    fits, even_fits = (with_baselines(view, run.layers) for view in (natural, even))
    last, middle = fits["model", run.final], fits["model", run.work.layer_at(0.5)]
    run.witness("final_gap", gap(last))
    for name, geometry in ("hyperbolic", "poincare"), ("euclidean", "euclidean"):
        run.witness(
            f"{name}_drop", estimate(middle, geometry) - estimate(last, geometry)
        )
    model, length = even_fits["model", run.final], even_fits["length", None]
    run.witness(
        "beyond_length", estimate(model, "poincare") - estimate(length, "poincare")
    )
    tables = [
        baseline_scores(natural, fits, problems="natural"),
        baseline_scores(even, even_fits, problems="length-matched"),
    ]
    return run.keep("layers", stacked(tables))


def statistics_of(states: np.ndarray) -> dict[str, float]:
    """The statistics of one layer's pooled states (n, hidden)."""
    return layer_statistics(states[None]).drop(columns="layer").iloc[0].to_dict()


def statistics(run: Run) -> pd.DataFrame:
    """Compression of the pooled states at each layer."""
    view = main_view(run)
    rows = [
        {"layer": layer, "final": run.final} | statistics_of(view.states(layer))
        for layer in run.layers
    ]
    return run.keep("statistics", pd.DataFrame(rows))
