"""The workshop's probes, with each of their differences as a switch.

This follows a third party's public copy of the workshop code, which may differ from
what produced the workshop paper. The spectral norm here is exact, where that copy
uses power iteration.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence

from helpers.probes.features import checked_states, default_device
from helpers.probes.scores import Scorer
from helpers.probes.targets import Target

RATE, WEIGHT_DECAY, STEPS, PATIENCE = 1e-3, 1e-4, 100, 10
EDGE = math.atanh(1 - 4e-3)  # geoopt's cap on half the radius in float32
STACK_PAIRS = {"cpu": 2**21, "cuda": 2**24}  # at once; a CPU slows past its cache
Front = Literal["raw", "normalised"]
FRONTS: dict[str, Front] = {"euclidean": "raw", "poincare": "normalised"}


@dataclass(frozen=True)
class Recipe:
    """One probe.

    Attributes:
        geometry: `euclidean` or `poincare`.
        front: `raw` is an affine map times a learned scale. `normalised` is
            LayerNorm, a spectrally normalised map and a sigmoid gain.
        held_out: Score on held-out folds, or else on the rows trained on.
        steps: The most steps of full-batch Adam.
    """

    geometry: str
    front: Front
    held_out: bool = True
    steps: int = STEPS


def _start(front: Front, dim: int, hidden: int, seed: int) -> dict[str, Tensor]:
    """As `torch.nn.Linear` and `torch.nn.LayerNorm` start."""
    draw = torch.rand(dim, hidden + 1, generator=torch.Generator().manual_seed(seed))
    weight, bias = ((2 * draw - 1) / hidden**0.5).split([hidden, 1], 1)
    if front == "raw":
        return {"weight": weight, "bias": bias.T, "scale": torch.ones(1, 1)}
    affine = {"gain": torch.ones(1, hidden), "shift": torch.zeros(1, hidden)}
    return {"weight": weight, "scale": torch.full((1, 1), -2.0)} | affine


def _outputs(x: Tensor, p: dict[str, Tensor]) -> Tensor:
    """Tangent vectors (fits, rows, dim) whose length is the distance from the origin.

    The workshop's 0.5 sigmoid(s) is doubled by geoopt's exponential map.
    """
    w = p["weight"]
    if "bias" in p:
        return (x @ w.mT + p["bias"]) * p["scale"]
    norm = torch.linalg.eigvalsh(w @ w.mT)[:, -1, None, None].sqrt()
    return (x @ (w * p["gain"]).mT + p["shift"] @ w.mT) * (p["scale"].sigmoid() / norm)


def _chords(x: Tensor) -> Tensor:
    x = x - x.mean(1, keepdim=True)  # or the squares would cancel in float32
    squares = x.square().sum(2, keepdim=True)
    return (
        torch.baddbmm(squares + squares.mT, x, x.mT, alpha=-2).clamp(min=1e-12).sqrt()
    )


def all_pairs(z: Tensor, geometry: str, c: float) -> Tensor:
    """Distances (fits, rows, rows)."""
    if geometry == "euclidean":
        return _chords(z)
    length = z.norm(dim=2, keepdim=True).clamp(min=1e-12)
    half = (length * c**0.5 / 2).clamp(max=EDGE)
    u = _chords(z / length * half.tanh()) * (half.cosh() * half.cosh().mT)
    return (u + (1 + u * u).sqrt()).log() * (2 / c**0.5)


def _train(
    x: Tensor,
    target: Target,
    splits: list[tuple[int, int, np.ndarray, np.ndarray]],
    recipe: Recipe,
    dim: int,
    c: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each fit's outputs for every row at its best loss, its steps, and convergence."""
    starts = [
        _start(recipe.front, dim, x.shape[1], 1000 * s + f) for s, f, _, _ in splits
    ]
    p = {
        k: torch.stack([s[k] for s in starts]).to(x.device).requires_grad_()
        for k in starts[0]
    }
    rows = pad_sequence([torch.as_tensor(s[2]) for s in splits], True, -1).numpy()
    i, j = np.broadcast_arrays(rows[:, :, None], rows[:, None])
    t = np.where(
        (i >= 0) & (j >= 0) & target.counts(i, j), target.distance(i, j), np.nan
    )
    known = torch.as_tensor(np.isfinite(t), device=x.device)
    goal = torch.as_tensor(np.nan_to_num(t), dtype=torch.float32, device=x.device)
    weight = known / goal.square().sum((1, 2), keepdim=True).clamp(min=1e-12)
    picked = torch.as_tensor(rows % len(x), device=x.device)[..., None].expand(
        -1, -1, dim
    )
    optimiser = torch.optim.Adam(p.values(), RATE, weight_decay=WEIGHT_DECAY)
    best, waited, steps = (
        x.new_full((len(splits),), torch.inf),
        *x.new_zeros(2, len(splits)),
    )
    kept = x.new_zeros(len(splits), len(x), dim)
    for _ in range(recipe.steps):
        z = _outputs(x, p)
        error = all_pairs(z.gather(1, picked), recipe.geometry, c) - goal
        loss = (error.square() * weight).sum((1, 2))
        live = waited < PATIENCE
        better = live & (loss < best * (1 - 1e-4))
        best[better], kept[better] = loss.detach()[better], z.detach()[better]
        waited, steps = (waited + 1) * ~better, steps + live
        if (waited >= PATIENCE).all():
            break
        optimiser.zero_grad()
        loss.sum().backward()
        optimiser.step()
    return kept.double().cpu(), steps, waited >= PATIENCE


def workshop_fits(
    states: np.ndarray,
    target: Target,
    recipe: Recipe,
    *,
    dim: int,
    curvature: float,
    seeds: int,
    folds: int,
) -> pd.DataFrame:
    """One row for each seed and fold, with the columns of a matched sweep."""
    array = checked_states(states, len(target.groups))
    x = torch.tensor(array, dtype=torch.float32, device=default_device())
    if recipe.front == "normalised":
        x = layer_norm(x, x.shape[1:])
    everything = np.arange(len(x))
    splits = [(seed, 0, everything, everything) for seed in range(seeds)]
    if recipe.held_out:
        parts = [fold for seed in range(seeds) for fold in target.folds(seed, folds)]
        splits = [(f.seed, f.index, f.train, f.test) for f in parts]
    curved, rows = recipe.geometry != "euclidean", []
    at_once = max(1, STACK_PAIRS[x.device.type] // len(x) ** 2)
    for start in range(0, len(splits), at_once):
        stack = splits[start : start + at_once]
        trained = _train(x, target, stack, recipe, dim, curvature)
        for (seed, fold, _, test), z, steps, done in zip(stack, *trained, strict=True):
            score = Scorer(target, test)
            distances = all_pairs(z[None], recipe.geometry, curvature)[0].numpy()
            capped = z.norm(dim=1) * curvature**0.5 / 2 >= EDGE
            rows.append(
                {
                    "geometry": recipe.geometry,
                    "dim": dim,
                    "curvature": curvature * curved,
                }
                | {"seed": seed, "fold": fold}
                | score(distances[score.i, score.j])
                | {"steps": int(steps), "converged": bool(done)}
                | {"saturated": int(capped.sum()) * curved}
            )
    return pd.DataFrame(rows)
