"""States with a known geometry planted in them, to calibrate the probes."""

import numpy as np
import torch
from scipy.optimize import brentq

from helpers.probes.engine import TYPICAL_DISTANCE
from helpers.probes.geometries import geometry
from helpers.probes.targets import Target

PAIRS_AT_ONCE = 2**17
CURVATURE = 1.0
RADIUS = 4.0
EMBEDDING_STEPS = 300
EMBEDDING_RATE = 0.2
MOST_NOISE = 2.0  # times the size of the coordinates


def all_distances(
    z: np.ndarray, name: str, curvature: float, others: np.ndarray | None = None
) -> np.ndarray:
    """Distances (rows, others) from tangent vectors to others, or to themselves."""
    others = z if others is None else others
    c = torch.tensor(curvature, dtype=torch.float64)
    distances = np.empty((len(z), len(others)))
    height = max(1, PAIRS_AT_ONCE // max(1, len(others)))
    for start in range(0, len(z), height):
        strip = z[start : start + height]
        i, j = torch.as_tensor(np.indices((len(strip), len(others))).reshape(2, -1))
        both = torch.as_tensor(np.vstack([strip, others]).T)
        found = geometry(name).distances(both, i, j + len(strip), c)
        distances[start : start + height] = found.view(len(strip), -1).numpy()
    return distances


def plant(
    kind: str, rows: int = 300, features: int = 64, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """States (rows, features) and the distances (rows, rows) hidden in them.

    `hyperbolic` and `flat` are points in a disc and `line` points on its diameter,
    each mixed linearly into the features with a little noise. `noise` pairs the
    hyperbolic distances with unrelated states that have more features than rows.
    """
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, rows)
    radius = RADIUS * np.sqrt(rng.random((rows, 1)))
    z = radius * np.stack([np.cos(angle), np.sin(angle) * (kind != "line")], 1)
    space = "euclidean" if kind in ("flat", "line") else "poincare"
    distances = all_distances(z, space, CURVATURE)
    if kind == "noise":
        return rng.standard_normal((rows, 2 * rows)), distances
    states = z @ rng.standard_normal((2, features))
    return states + 0.02 * rng.standard_normal(states.shape), distances


def free_embedding(
    target: Target, dim: int, curvature: float, space: str = "poincare"
) -> np.ndarray:
    """Fit free coordinates (rows, dim) to each graph's own distances.

    By default these are the states that a perfectly hyperbolic model would have.
    `curvature` is at the scale that the matched probes use.
    """
    rows = np.arange(len(target.groups))
    i, j, distances = map(torch.as_tensor, target.pairs(rows))
    distances = distances * (TYPICAL_DISTANCE / distances.square().mean().sqrt())
    z = torch.as_tensor(np.random.default_rng(0).normal(0, 0.1, (dim, len(rows))))
    c = torch.tensor(curvature, dtype=torch.float64)
    optimiser = torch.optim.Adam([z.requires_grad_()], EMBEDDING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EMBEDDING_STEPS)
    with torch.enable_grad():
        for _ in range(EMBEDDING_STEPS):
            optimiser.zero_grad()
            error = geometry(space).distances(z, i, j, c) - distances
            error.square().sum().backward()
            optimiser.step()
            schedule.step()
    return z.detach().T.numpy()


def with_noise(
    z: np.ndarray, target: Target, curvature: float, stress: float
) -> np.ndarray:
    """Add noise to hyperbolic coordinates until their best scale leaves a stress.

    Coordinates that have that much stress already are returned as they are.
    """
    i, j, distances = map(torch.as_tensor, target.pairs(np.arange(len(z))))
    noise = z.std() * np.random.default_rng(0).standard_normal(z.shape)
    c = torch.tensor(curvature, dtype=torch.float64)

    def excess(size: float) -> float:
        noisy = torch.as_tensor((z + size * noise).T)
        found = geometry("poincare").distances(noisy, i, j, c)
        return float(1 - torch.cosine_similarity(found, distances, 0) ** 2) - stress

    if excess(0) >= 0:
        return z
    size = brentq(excess, 0, MOST_NOISE) if excess(MOST_NOISE) > 0 else MOST_NOISE
    return z + size * noise
