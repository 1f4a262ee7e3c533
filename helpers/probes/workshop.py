"""The workshop's probes, with each of their differences as a switch.

This follows a third party's public copy of the workshop code, which may differ from
what produced the workshop paper. The spectral norm here is exact, where that copy
uses power iteration.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence

from helpers.probes.all_pairs import EDGE, PairStress, bilinear, pair_distances
from helpers.probes.features import checked_states, default_device
from helpers.probes.geometries import geometry
from helpers.probes.scores import Scorer
from helpers.probes.targets import Target

RATE = 1e-3
WEIGHT_DECAY = 1e-4
STEPS = 100
PATIENCE = 10
TOLERANCE = 1e-4  # a smaller relative gain tries the patience
MAX_ROWS = 2000  # trained on; past this they are sampled, since all pairs are taken
STACK_PAIRS = 2**25  # held at once
Front = Literal["raw", "normalised"]
FRONTS: dict[str, Front] = {"euclidean": "raw", "poincare": "normalised"}


@dataclass(frozen=True)
class Recipe:
    """One probe.

    Attributes:
        geometry: `euclidean` and `poincare` are the workshop's own. `lorentz` and
            products such as `HxE` work too.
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
    """Give tangent vectors (fits, rows, dim) as long as the distance from the origin.

    The workshop's 0.5 sigmoid(s) is doubled by geoopt's exponential map.
    """
    weight = p["weight"]
    if "bias" in p:
        bias = p["bias"]
        scale = p["scale"]
    else:
        spectral_norm = torch.linalg.eigvalsh(weight @ weight.mT)[:, -1:, None].sqrt()
        bias = p["shift"] @ weight.mT
        scale = p["scale"].sigmoid() / spectral_norm
        weight = weight * p["gain"]
    mapped = weight.flatten(0, 1) @ x.T  # one product for the whole stack
    return (mapped.view(len(weight), -1, len(x)).mT + bias) * scale


@dataclass(frozen=True)
class Split:
    """The rows that one fit trains on, and those that it is scored on."""

    seed: int
    fold: int
    train: np.ndarray
    test: np.ndarray


def _splits(target: Target, held_out: bool, seeds: int, folds: int) -> list[Split]:
    def sampled(rows: np.ndarray, seed: int) -> np.ndarray:
        return np.sort(np.random.default_rng(seed).permutation(rows)[:MAX_ROWS])

    if not held_out:
        samples = [sampled(np.arange(len(target.groups)), s) for s in range(seeds)]
        return [Split(seed, 0, rows, rows) for seed, rows in enumerate(samples)]
    return [
        Split(seed, fold.index, sampled(fold.train, seed), fold.test)
        for seed in range(seeds)
        for fold in target.folds(seed, folds)
    ]


def _distances(target: Target, rows: np.ndarray, device: torch.device) -> Tensor:
    i = rows[:, None]
    distances = np.where(target.counts(i, rows), target.distance(i, rows), np.nan)
    return torch.as_tensor(distances, dtype=torch.float32, device=device)


def _train(
    x: Tensor, target: Target, splits: list[Split], recipe: Recipe, dim: int, c: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Give each fit's outputs at its best loss, its steps, and if it converged."""
    shape = geometry(recipe.geometry)
    starts = [
        _start(recipe.front, dim, x.shape[1], 1000 * s.seed + s.fold) for s in splits
    ]
    parameters = {
        name: torch.stack([start[name] for start in starts])
        .to(x.device)
        .requires_grad_()
        for name in starts[0]
    }
    optimiser = torch.optim.Adam(
        parameters.values(), RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    objectives = [
        PairStress(_distances(target, split.train, x.device), shape, c)
        for split in splits
    ]
    rows = pad_sequence([torch.as_tensor(split.train) for split in splits], True)
    rows = rows.to(x.device)[..., None].expand(-1, -1, dim)

    least = x.new_full((len(splits),), torch.inf)
    waited = x.new_zeros(len(splits))
    steps = x.new_zeros(len(splits))
    best = x.new_zeros(len(splits), len(x), dim)
    for _ in range(recipe.steps):
        z = _outputs(x, parameters)
        factors = bilinear(shape, z.gather(1, rows), c)
        slopes = [(torch.zeros_like(a), torch.zeros_like(b)) for a, b in factors]
        loss = torch.full_like(least, torch.inf)
        with torch.no_grad():
            for fit in (waited < PATIENCE).nonzero()[:, 0].tolist():
                own = [(a[fit], b[fit]) for a, b in factors]
                own_slopes = [(a[fit], b[fit]) for a, b in slopes]
                loss[fit] = objectives[fit].add_slopes(own, own_slopes)
                steps[fit] += 1
            better = loss < least * (1 - TOLERANCE)
            least[better] = loss[better]
            best[better] = z[better]
            waited = torch.where(better, 0, waited + 1)
        if (waited >= PATIENCE).all():
            break
        optimiser.zero_grad()
        torch.autograd.backward(list(chain(*factors)), list(chain(*slopes)))
        optimiser.step()
    return best.double().cpu(), steps, waited >= PATIENCE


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
    """Give a row for each seed and fold, with the scores of a matched sweep."""
    array = checked_states(states, len(target.groups))
    x = torch.tensor(array, dtype=torch.float32, device=default_device())
    if recipe.front == "normalised":
        x = layer_norm(x, x.shape[1:])
    shape = geometry(recipe.geometry)
    splits = _splits(target, recipe.held_out, seeds, folds)
    at_once = max(1, STACK_PAIRS // min(len(x), MAX_ROWS) ** 2)
    rows = []
    for start in range(0, len(splits), at_once):
        stack = splits[start : start + at_once]
        trained = _train(x, target, stack, recipe, dim, curvature)
        for split, z, steps, converged in zip(stack, *trained, strict=True):
            scorer = Scorer(target, split.test)
            i, j = torch.as_tensor(scorer.i), torch.as_tensor(scorer.j)
            capped = z.norm(dim=1) * curvature**0.5 / 2 >= EDGE
            rows.append(
                {
                    "geometry": recipe.geometry,
                    "dim": dim,
                    "curvature": curvature if shape.curved else 0.0,
                    "seed": split.seed,
                    "fold": split.fold,
                    **scorer(pair_distances(shape, z, i, j, curvature).numpy()),
                    "steps": int(steps),
                    "converged": bool(converged),
                    "saturated": int(capped.sum()) if shape.curved else 0,
                }
            )
    return pd.DataFrame(rows)
