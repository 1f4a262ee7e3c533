"""`helpers.audit`: what some states hold of depth or of proof graphs, with controls."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.analysis import questions
from helpers.analysis.lengths import length_score
from helpers.analysis.questions import MARGINS, Fit, Untestable
from helpers.errors import StudyError
from helpers.probes.arrays import as_array
from helpers.probes.engine import MAX_STEPS
from helpers.probes.inputs import checked_inputs, structure_target
from helpers.probes.intervals import Estimate
from helpers.probes.sweep import sweep
from helpers.probes.targets import Target
from helpers.probes.workshop import Recipe, workshop_fits

CURVATURE = 0.5  # the workshop's
COLUMNS = ["answer", "estimate", "low", "high", "detectable", "ridge", "reason"]
OPPOSITE = {"yes": "no", "no": "yes", "unclear": "unclear"}


def fitter(
    target: Target, seeds: int = 5, folds: int = 5, max_steps: int = MAX_STEPS
) -> Fit:
    """Make a function that fits this target on any states, with no store."""

    def fit(
        states: np.ndarray, recipe: Recipe | None = None, **options: Any
    ) -> pd.DataFrame:
        options = {"seeds": seeds, "folds": folds, **options}
        if recipe is None:
            return sweep(states, target, max_steps=max_steps, **options)
        return workshop_fits(
            states, target, recipe, dim=questions.DIM, curvature=CURVATURE, **options
        )

    return fit


def _row(value: Estimate | Untestable, measure: str) -> dict[str, Any]:
    """Answer whether a measure is above its margin."""
    if isinstance(value, Untestable):
        return {"answer": "not testable", "reason": value.reason}
    found = value.interval()
    answer = "unclear"
    if found["low"] > MARGINS[measure]:
        answer = "yes"
    elif found["high"] < MARGINS[measure]:
        answer = "no"
    return {"answer": answer, **found, "reason": ""}


def _depth_rows(
    fit: Fit, states: np.ndarray, lengths: np.ndarray | None
) -> dict[str, dict]:
    score = questions.depth_score(fit, states)
    beyond: Estimate | Untestable = Untestable("no lengths were given")
    if lengths is not None:
        beyond = score - length_score(fit, lengths)
    workshop = questions.both_probes(fit, states)
    found = _row(questions.gap(workshop), "workshop_gap")
    rows = {
        "signal": _row(score, "signal"),
        "beyond_length": _row(beyond, "beyond_length"),
        "workshop_gap": found,
    }
    if found["answer"] == "no":
        nothing = _row(Untestable("there is no lead to explain"), "workshop_gap")
        return {**rows, "conditioning": nothing, "rescaling": nothing}

    shared = Estimate.of(fit(states, recipe=Recipe("euclidean", "normalised")))
    shared_gap = questions.estimate(workshop, "poincare") - shared
    rescaled_gap = questions.rescaled_gap(fit, states, workshop)
    rows["conditioning"] = _gone(shared_gap, "shared_front_gap", found["answer"])
    rows["rescaling"] = _gone(rescaled_gap, "rescaled_gap", found["answer"])
    return rows


def _gone(left: Estimate, measure: str, had_gap: str) -> dict[str, Any]:
    """Answer whether what is left of the gap is under its margin."""
    row = _row(left, measure)
    row["answer"] = OPPOSITE[row["answer"]]
    if had_gap == "unclear" and row["answer"] == "yes":
        row.update(answer="unclear", reason="the lead itself is unclear")
    return row


def _graph_rows(fit: Fit, states: np.ndarray, target: Target) -> dict[str, dict]:
    measures = questions.graph_measures(fit, states, target)
    rows = {name: _row(value, name) for name, value in measures.items()}
    curvature = dict(rows["stress_lead"])
    conditions = {
        "structure": "structure",
        "stress_lead": "a lead in stress",
        "structure_lead": "a lead among pairs of the same ranks",
    }
    if curvature["answer"] != "not testable":
        for answer in "unclear", "no":  # a later one takes precedence
            failed = [
                text
                for name, text in conditions.items()
                if rows[name]["answer"] == answer
            ]
            if failed:
                curvature.update(answer=answer, reason=f"it needs {failed[0]}")
    return {
        "signal": rows["signal"],
        "structure": rows["structure"],
        "curvature": curvature,
    }


def _checked_lengths(lengths: ArrayLike, rows: int) -> np.ndarray:
    array = as_array(lengths, "lengths")
    if array.ndim not in (1, 2) or len(array) != rows or array.dtype.kind not in "biuf":
        raise StudyError(f"lengths must be {rows} numbers, or {rows} rows of numbers.")
    if not np.isfinite(array).all():
        raise StudyError("lengths has a missing value.")
    return array.reshape(rows, -1)


def audit_target(
    states: ArrayLike, target: Any, groups: ArrayLike | None = None
) -> Target:
    """Make the target of depths or of graphs, with repeated rows in one group."""
    return checked_inputs(states, structure_target(target, groups))[1]


def audit(
    states: ArrayLike,
    target: ArrayLike | Sequence[nx.DiGraph],
    *,
    groups: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    seeds: int = 5,
    folds: int = 5,
) -> pd.DataFrame:
    """Ask what some states hold, and whether a hyperbolic probe's lead is geometry.

    Args:
        states: One row for each problem or node (n, hidden), as an array or a tensor.
        target: Depths (n,); or a list of DiGraphs, with edges from premise to
            conclusion, whose nodes in order are the rows.
        groups: A label for each row, or each graph. Folds never split a group.
        lengths: The token count of each problem (n,), or several counts (n, k).
        seeds: How many times the folds are drawn.
        folds: How many grouped folds.

    Returns:
        A row for each question. Depths get `signal`, `beyond_length`, `workshop_gap`,
        `conditioning` and `rescaling`; graphs get `signal`, `structure` and
        `curvature`. `answer` is `yes`, `no`, `unclear` or `not testable`, and `low` and
        `high` bound the 95% interval of `estimate`. `detectable` is the smallest effect
        that would probably have been found, and `ridge` is what plain ridge regression
        gives.
    """
    if not isinstance(seeds, int | np.integer) or seeds < 1:
        raise StudyError(f"seeds must be a whole number from 1 up, not {seeds!r}.")
    array, made = checked_inputs(states, structure_target(target, groups))
    fit = fitter(made, seeds, folds)
    if made.graphs is not None:
        rows = _graph_rows(fit, array, made)
    else:
        counts = None if lengths is None else _checked_lengths(lengths, len(array))
        rows = _depth_rows(fit, array, counts)
    table = pd.DataFrame.from_dict(rows, orient="index").reindex(columns=COLUMNS)
    return table.rename_axis("question")
