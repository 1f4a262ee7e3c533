"""Cross-validated sweeps of matched probes."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from helpers.errors import StudyError
from helpers.probes.arrays import as_array
from helpers.probes.engine import MAX_STEPS, PENALTIES, Stack
from helpers.probes.features import (
    MAX_RANK,
    checked_states,
    conditioned,
    default_device,
)
from helpers.probes.geometries import geometry
from helpers.probes.repeats import copies_among
from helpers.probes.scores import Scorer
from helpers.probes.targets import Target, graph_target, matrix_target

STACK_VALUES = 2**26  # principal scores held at once: 256 MB


def _listed(name: str, values: Iterable | str | float) -> list:
    items = list(values) if np.iterable(values) else [values]
    items = [values] if isinstance(values, str) else list(dict.fromkeys(items))
    if not items:
        raise StudyError(f"{name} is empty.")
    return items


def sweep(
    states: ArrayLike,
    target: Target,
    *,
    geometries: Iterable[str] | str = ("euclidean", "poincare"),
    dims: Iterable[int] | int = (5,),
    curvatures: Iterable[float] | float = (0.5,),
    seeds: Iterable[int] | int = 5,
    folds: int = 5,
    penalties: Iterable[float] = PENALTIES,
    max_steps: int = MAX_STEPS,
    device: str | None = None,
) -> pd.DataFrame:
    """Like `probe`, for any target and with the `influence` that intervals need."""
    array = checked_states(states, len(target.groups))
    shapes = {name: geometry(name) for name in _listed("geometries", geometries)}
    sizes, cs = _listed("dims", dims), _listed("curvatures", curvatures)
    ridges = tuple(_listed("penalties", penalties))
    for name, values in ("dims", sizes), ("curvatures", cs), ("penalties", ridges):
        if not all(0 < value < np.inf for value in values):
            raise StudyError(f"{name} must be positive, not {values}.")
    seeds = _listed(
        "seeds", range(seeds) if isinstance(seeds, int | np.integer) else seeds
    )
    for name, values in ("dims", sizes), ("seeds", seeds), ("folds", [folds]):
        if not all(isinstance(v, int | np.integer) and v >= 0 for v in values):
            raise StudyError(f"{name} must be whole numbers from 0 up, not {values}.")
    splits = [fold for seed in seeds for fold in target.folds(seed, folds)]
    x = conditioned(array, device or default_device())
    at_once = max(1, STACK_VALUES // (len(x) * min(*x.shape, MAX_RANK)))
    rows = []
    for start in range(0, len(splits), at_once):
        stack = Stack(x, target, splits[start : start + at_once])
        scorers = [Scorer(target, fold.test) for fold in stack.folds]
        for (name, shape), dim in product(shapes.items(), sizes):
            grid = cs if shape.curved else [0.0]
            trained = stack.train(shape, dim, grid, ridges, max_steps)
            for fold, score, fits in zip(stack.folds, scorers, trained, strict=True):
                i, j = torch.as_tensor(score.i), torch.as_tensor(score.j)
                for curvature, fit in zip(grid, fits, strict=True):
                    c = torch.tensor(fit.curvature, dtype=torch.float64)
                    rows.append(
                        {"geometry": name, "dim": dim, "curvature": curvature}
                        | {"seed": fold.seed, "fold": fold.index}
                        | score(shape.distances(fit.z, i, j, c).numpy())
                        | {"fitted_curvature": fit.curvature, "penalty": fit.penalty}
                        | {"steps": fit.steps, "converged": fit.converged}
                        | {"saturated": int(shape.at_bound(fit.z, c).sum())}
                    )
    order = ["geometry", "dim", "curvature", "seed", "fold"]
    return pd.DataFrame(rows).sort_values(order, ignore_index=True)


def probe(
    states: ArrayLike,
    distances: ArrayLike | Sequence[ArrayLike],
    geometries: Iterable[str] | str = ("euclidean", "poincare"),
    dims: Iterable[int] | int = (5,),
    curvatures: Iterable[float] | float = (0.5,),
    seeds: Iterable[int] | int = 5,
    folds: int = 5,
    *,
    groups: ArrayLike | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Fit distance probes under the matched protocol and score them held out.

    Args:
        states: One row for each problem or node (n, hidden), as an array or a tensor.
        distances: The target (n, n); or a list with a matrix (nodes, nodes) for each
            graph, in the order of the rows, with nan where there is no path.
        geometries: `euclidean`, `squared_euclidean`, `poincare`, `lorentz`,
            `learned`, or a product such as `HxH`, `HxE` or `SxH`.
        dims: Total dimensions of the output.
        curvatures: Values of c. A flat geometry is fitted once, with curvature 0.
        seeds: The seeds, or how many. A seed sets the folds, start and batches.
        folds: How many grouped folds.
        groups: A label for each row, or each graph. Folds never split a group,
            and two problems of one group are never scored against each other. Rows
            or graphs that repeat are put in one group, whatever their labels.
        device: By default CUDA when there is one.

    Returns:
        One row for each held-out fit: `geometry, dim, curvature, seed, fold,
        spearman, distortion, stress, tie_ceiling, pairs, fitted_curvature, penalty,
        steps, converged, saturated`; for graphs also `within_spearman,
        edge_recovery, depth_order`.
    """
    is_list = isinstance(distances, list | tuple) and len(distances) > 0
    if is_list and as_array(distances[0], "distances").ndim == 2:  # type: ignore[index]
        target = graph_target(distances, groups)  # type: ignore[arg-type]
    else:
        target = matrix_target(as_array(distances, "distances"), groups)
    states = checked_states(states, len(target.groups))
    target = target.with_copies_joined(copies_among(states, target.graphs))
    return sweep(
        states,
        target,
        geometries=geometries,
        dims=dims,
        curvatures=curvatures,
        seeds=seeds,
        folds=folds,
        device=device,
    ).drop(columns="influence")


def embed(
    states: np.ndarray,
    target: Target,
    name: str,
    *,
    dim: int,
    curvature: float,
    folds: int,
    max_steps: int = MAX_STEPS,
    extra: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """One frozen probe's view of every row: that of the first fold of seed 0.

    Returns:
        Tangent vectors (rows, dim) for `states` and then `extra`, which takes no
        part in training, and the rows of `states` that were held out.
    """
    array = checked_states(states, len(target.groups))
    array = array if extra is None else np.vstack([array, extra])
    fold = target.folds(0, folds)[0]
    stack = Stack(conditioned(array, default_device()), target, [fold])
    [[trained]] = stack.train(geometry(name), dim, [curvature], max_steps=max_steps)
    return trained.z.T.numpy(), fold.test
