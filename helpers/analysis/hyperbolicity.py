"""Gromov's delta of some states, beside what states with no hierarchy would give."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

ROWS = 150  # that are sampled, since the cost is cubic
NULLS = 19  # the states are then the lowest of 20 by chance once in 20 times


def relative_delta(states: np.ndarray) -> float:
    """2 delta / diameter, from the first row as base point. It is 0 for a tree.

    With G the Gromov products, delta is the most by which min(G_ik, G_kj) exceeds G_ij.
    """
    d = squareform(pdist(states))
    products = (d[0, :, None] + d[0] - d) / 2
    excess = [
        (np.minimum(row[:, None], products).max(0) - row).max() for row in products
    ]
    return float(2 * max(excess) / (d.max() or 1))


def delta_beside_null(states: np.ndarray) -> dict[str, float]:
    """The `delta` of states (n, hidden), and that of Gaussians with their covariance.

    Delta falls with the dimension and with any dominant direction, so a low value says
    nothing by itself. `null_low` and `null_high` are the extremes of the Gaussians.
    """
    rng = np.random.default_rng(0)
    sample = rng.permutation(states)[:ROWS].astype(np.float64)
    # A sample of a sample's covariance has too few directions, so all rows give it.
    u, singular, _ = np.linalg.svd(states - states.mean(0), full_matrices=False)
    sizes = singular / np.sqrt(len(u))
    draws = sizes * rng.standard_normal((NULLS, len(sample), len(sizes)))
    nulls = list(map(relative_delta, draws))
    return {
        "delta": relative_delta(sample),
        "null": float(np.median(nulls)),
        "null_low": min(nulls),
        "null_high": max(nulls),
    }
