"""`helpers.probe` against one-at-a-time loops, and its growth with the problems.

Run with `python benchmarks/probe_speed.py`.
"""

import time
from collections.abc import Callable

import geoopt
import numpy as np
import torch
from measure import peak_memory, timed
from scipy.stats import spearmanr
from torch import Tensor

import helpers
from helpers.probes.sweep import sweep
from helpers.probes.targets import depth_target

FEATURES, CURVATURE, CURVATURES = 3584, 0.5, (0.1, 0.3, 0.5, 0.7, 1.0)


def problems(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Depths 1 to 5 under power-law and white noise, short of the tie ceiling."""
    rng = np.random.default_rng(0)
    depth = np.arange(n) % 5 + 1.0
    mix = rng.standard_normal((65, FEATURES), np.float32)
    nuisance = rng.standard_normal((n, 64)) / np.arange(1, 65) ** 0.5
    latent = np.column_stack([0.2 * (depth + rng.normal(0, 0.3, n)), nuisance])
    noise = rng.standard_normal((n, FEATURES), np.float32)
    return latent.astype(np.float32) @ mix + noise, depth


def plain(z: Tensor) -> Tensor:
    """All pairs through geoopt's ball."""
    ball = geoopt.PoincareBall(CURVATURE)
    x = ball.expmap0(z)
    return ball.dist(x[:, None], x[None])


def careful(z: Tensor) -> Tensor:
    """All pairs from one matrix product."""
    r = z.norm(dim=1, keepdim=True) * CURVATURE**0.5
    x, stretch = z / r * r.tanh(), r.cosh()
    chord = torch.cdist(x, x) * stretch * stretch.T * CURVATURE**0.5
    return (chord + (1 + chord * chord).sqrt()).log() * (2 / CURVATURE**0.5)


def loop(
    pairwise: Callable[[Tensor], Tensor],
    states: np.ndarray,
    distances: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
) -> float:
    """One probe, all pairs, 200 Adam steps. Returns the held-out Spearman."""
    torch.manual_seed(0)
    x = torch.as_tensor((states - states[train].mean(0)) / states[train].std(0))
    rows, target = x[train], torch.as_tensor(distances[train][:, train]).float()
    linear = torch.nn.Linear(FEATURES, 5)
    optimiser = torch.optim.Adam(linear.parameters(), lr=1e-3)
    for _ in range(200):
        optimiser.zero_grad()
        error = pairwise(linear(rows)) - target
        (error.square().sum() / target.square().sum()).backward()
        optimiser.step()
    above = np.triu_indices(len(test), 1)
    predicted = pairwise(linear(x[test])).detach().numpy()
    return spearmanr(predicted[above], distances[test][:, test][above]).statistic


def growth(n: int) -> tuple[float, float]:
    """Seconds and peak MB for five folds of one probe on n problems."""
    states, depth = problems(n)
    target = depth_target(depth)
    return peak_memory(lambda: sweep(states, target, geometries="poincare", seeds=1))


if __name__ == "__main__":
    states, depth = problems(1000)
    distances = np.abs(depth[:, None] - depth)
    seconds, fits = timed(
        lambda: helpers.probe(
            states, distances, "poincare", 5, CURVATURES, 5, 5, device="cpu"
        )
    )
    ours = seconds / len(fits)
    same = fits.query("seed == 0 and curvature == @CURVATURE").spearman.mean()
    print(f"helpers.probe: {len(fits)} fits, {ours:.3f} s each, Spearman {same:.3f}")
    folds = depth_target(depth).folds(0, 5)
    for name, pairwise in ("plain geoopt loop", plain), ("careful loop", careful):
        start = time.perf_counter()
        rho = [loop(pairwise, states, distances, f.train, f.test) for f in folds]
        each = (time.perf_counter() - start) / len(folds)
        print(
            f"{name}: {each:.2f} s each ({each / ours:.0f} times as long), "
            f"Spearman {np.mean(rho):.3f} on the same five folds"
        )
    small, large = growth(1000), growth(10_000)
    print(
        f"10,000 against 1,000 problems: {large[0] / small[0]:.1f} times the time "
        f"({large[0]:.1f} s), {large[1] / small[1]:.1f} times the memory "
        f"({large[1]:.0f} MB)"
    )
