"""Where a frozen probe puts each row."""

import numpy as np

from helpers.branches.views import View
from helpers.probes.geometries import disc_points
from helpers.probes.sweep import embed


def flat_and_disc(view: View) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Embed the last block in the plane and the unit disc. Also give the test rows."""
    probe = view.run.probe
    points = {}
    for name in "euclidean", "poincare":
        embedding = embed(
            view.states(view.run.final),
            view.target,
            name,
            dim=2,
            curvature=probe.curvature,
            folds=probe.folds,
            max_steps=probe.max_steps,
        )
        points[name] = embedding.z
    points["poincare"] = disc_points(embedding.z, embedding.curvature)
    return points, embedding.held_out
