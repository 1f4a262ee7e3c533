"""The measures behind the questions of `helpers.audit`, which the notebooks share.

Each takes `fit`: a function from states, and options such as `geometries` or a workshop
`recipe`, to held-out fits of one target. A notebook passes `view.fits`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpers.probes.intervals import Estimate
from helpers.probes.planted import free_embedding
from helpers.probes.targets import Target
from helpers.probes.workshop import FRONTS, Front, Recipe

Fit = Callable[..., pd.DataFrame]

# An answer is yes if the whole interval is above its margin, and no if it is below.
# params/verdicts.yaml uses the same numbers.
MARGINS = {
    "signal": 0.1,
    "beyond_length": 0.05,
    "workshop_gap": 0.1,
    "shared_front_gap": 0.1,
    "structure": 0.1,
    "stress_lead": 0.005,
    "structure_lead": 0.01,
}
DIM = 5
FLAT = {"geometries": ["euclidean", "squared_euclidean"], "dims": [DIM, 32]}
CURVED = {"geometries": ["poincare"], "dims": [DIM], "curvatures": [0.5, 1.5, 4.0]}
PLANTED_CURVATURE = 1.5
# Noise in the states shrinks a lead. Unless a perfect embedding clears the margin on
# stress this many times over, real states could hardly give any answer but no.
HEADROOM = 5


@dataclass(frozen=True)
class Untestable:
    """Stands for a measure that could not come out either way, and says why."""

    reason: str


def estimate(fits: pd.DataFrame, geometry: str) -> Estimate:
    """Give one geometry's held-out Spearman."""
    return Estimate.of(fits[fits.geometry == geometry])


def gap(fits: pd.DataFrame) -> Estimate:
    """Give the Poincaré probe's paired lead over the Euclidean one."""
    return estimate(fits, "poincare") - estimate(fits, "euclidean")


def both_probes(
    fit: Fit, states: np.ndarray, front: Front | None = None, **recipe: Any
) -> pd.DataFrame:
    """Fit the workshop's two probes, with their own front ends unless one is given."""
    recipes = [Recipe(name, front or own, **recipe) for name, own in FRONTS.items()]
    return pd.concat([fit(states, recipe=each) for each in recipes], ignore_index=True)


def depth_score(fit: Fit, states: np.ndarray) -> Estimate:
    """Say how well depth can be read. A line needs no geometry but the flat one."""
    return Estimate.of(fit(states, geometries=["euclidean"]))


def depth_leads(
    fit: Fit, states: np.ndarray, baselines: dict[str, np.ndarray]
) -> dict[str, Estimate]:
    """Give the paired lead of the states over each baseline."""
    own = depth_score(fit, states)
    return {name: own - depth_score(fit, other) for name, other in baselines.items()}


def best_on_validation(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep, in each fold, the probe with the least stress on the validation rows."""
    return fits.loc[fits.groupby(["seed", "fold"]).validation_stress.idxmin()]


def _compared(fit: Fit, states: np.ndarray, **options: Any) -> dict[str, Estimate]:
    flat = best_on_validation(fit(states, **FLAT, **options))
    curved = best_on_validation(fit(states, **CURVED, **options))
    found = {
        "signal": max(Estimate.of(flat), Estimate.of(curved), key=lambda e: e.mean)
    }
    if flat.structure.notna().all():
        flat_structure = Estimate.of(flat, "structure")
        curved_structure = Estimate.of(curved, "structure")
        found["structure"] = max(flat_structure, curved_structure, key=lambda e: e.mean)
        found["stress_lead"] = Estimate.of(flat, "stress") - Estimate.of(
            curved, "stress"
        )
        found["structure_lead"] = curved_structure - flat_structure
    return found


def graph_measures(
    fit: Fit, states: np.ndarray, target: Target
) -> dict[str, Estimate | Untestable]:
    """Measure structure, and then the best curved probe against the best flat one.

    Far from the origin a hyperbolic distance is about r_i + r_j, so each node's rank
    alone lowers a curved probe's stress. A lead in curvature must therefore show twice:
    in stress, and among pairs whose ranks are the same.

    Returns:
        `signal`, `structure`, `stress_lead` and `structure_lead`.
    """
    found: dict[str, Estimate | Untestable] = {**_compared(fit, states)}
    leads = ["stress_lead", "structure_lead"]
    if "structure" not in found:
        reason = Untestable("the ranks of two nodes fix their distance in these graphs")
        return found | dict.fromkeys(["structure", *leads], reason)
    perfect = free_embedding(target, DIM, PLANTED_CURVATURE)
    best_case = _compared(fit, perfect, seeds=1)
    has_room = best_case["stress_lead"].mean > HEADROOM * MARGINS["stress_lead"]
    if not has_room or best_case["structure_lead"].mean <= MARGINS["structure_lead"]:
        reason = Untestable(
            "even a perfect hyperbolic embedding would barely lead here"
        )
        found.update(dict.fromkeys(leads, reason))
    return found
