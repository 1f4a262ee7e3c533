"""The workshop's two scores at each layer, with the spread behind one of them."""

from collections.abc import Iterable

import pandas as pd
from numpy.typing import ArrayLike

from helpers.analysis.audit import fitter
from helpers.analysis.questions import both_probes, estimate
from helpers.analysis.spread import predicted_score, spread
from helpers.probes.inputs import checked_inputs
from helpers.probes.targets import depth_target
from helpers.probes.workshop import FRONTS


def layer_scores(
    layers: Iterable[tuple[int, ArrayLike]],
    depths: ArrayLike,
    groups: ArrayLike | None = None,
    seeds: int = 1,
    folds: int = 5,
) -> pd.DataFrame:
    """A row for each layer and probe, from each layer's number and states (n, hidden).

    It has the held-out `spearman` with its interval, the `spread`, and the Euclidean
    score that the frozen curve `predicted` from that.
    """
    rows = []
    for layer, given in layers:
        states, target = checked_inputs(given, depth_target(depths, groups))
        fits = both_probes(fitter(target, seeds, folds), states)
        about = {"layer": layer, "spread": spread(states, target.values)}
        about["predicted"] = predicted_score(states, target.values)
        for geometry in FRONTS:
            found = estimate(fits, geometry).interval()
            ends = {f"spearman_{end}": found[end] for end in ("low", "high")}
            score = {"geometry": geometry, "spearman": found["estimate"], **ends}
            rows.append({**about, **score})
    return pd.DataFrame(rows)
