"""`helpers.audit`: what some states hold of depth or of proof graphs, with controls."""

from collections.abc import Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.analysis import questions
from helpers.analysis.lengths import length_features
from helpers.analysis.questions import MARGINS, Fit, Untestable
from helpers.errors import StudyError
from helpers.probes.arrays import as_array
from helpers.probes.engine import MAX_STEPS
from helpers.probes.features import checked_states
from helpers.probes.intervals import Estimate
from helpers.probes.proofs import proof_target
from helpers.probes.repeats import copies_among
from helpers.probes.sweep import sweep
from helpers.probes.targets import Target, depth_target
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
        beyond = score - questions.depth_score(fit, length_features(lengths))
    workshop = questions.both_probes(fit, states)
    shared = Estimate.of(fit(states, recipe=Recipe("euclidean", "normalised")))

    found = _row(questions.gap(workshop), "workshop_gap")
    left = _row(questions.estimate(workshop, "poincare") - shared, "shared_front_gap")
    left["answer"] = OPPOSITE[left["answer"]]
    if found["answer"] == "no":
        left.update(answer="not testable", reason="there is no lead to explain")
    elif found["answer"] == "unclear" and left["answer"] == "yes":
        left.update(answer="unclear", reason="the lead itself is unclear")
    return {
        "signal": _row(score, "signal"),
        "beyond_length": _row(beyond, "beyond_length"),
        "workshop_gap": found,
        "conditioning": left,
    }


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
    if isinstance(target, nx.Graph) or not isinstance(target, Iterable):
        raise StudyError("target must be depths, or a list of networkx DiGraphs.")
    if isinstance(target, list | tuple) and any(
        isinstance(g, nx.Graph) for g in target
    ):
        made = proof_target(target, groups)
    else:
        made = depth_target(target, groups)  # type: ignore[arg-type]
    array = checked_states(states, len(made.groups))
    return made.with_copies_joined(copies_among(array, made.graphs))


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
        A row for each question. Depths get `signal`, `beyond_length`, `workshop_gap`
        and `conditioning`; graphs get `signal`, `structure` and `curvature`. `answer`
        is `yes`, `no`, `unclear` or `not testable`, and `low` and `high` bound the 95%
        interval of `estimate`. `detectable` is the smallest effect that would probably
        have been found, and `ridge` is what plain ridge regression gives.
    """
    if not isinstance(seeds, int | np.integer) or seeds < 1:
        raise StudyError(f"seeds must be a whole number from 1 up, not {seeds!r}.")
    made = audit_target(states, target, groups)
    array = checked_states(states, len(made.groups))
    fit = fitter(made, seeds, folds)
    if made.graphs is not None:
        rows = _graph_rows(fit, array, made)
    else:
        counts = None if lengths is None else _checked_lengths(lengths, len(array))
        rows = _depth_rows(fit, array, counts)
    table = pd.DataFrame.from_dict(rows, orient="index").reindex(columns=COLUMNS)
    return table.rename_axis("question")
