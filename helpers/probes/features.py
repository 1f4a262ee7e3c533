"""The front end that every matched probe shares."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from helpers.errors import StudyError
from helpers.probes.arrays import as_array

MAX_RANK = 1024
GRAM_ROWS = 192  # multiplied at once
SPARE_FLOOR = 1e-3  # a row's squared length is about 1


def default_device() -> str:
    """CUDA when there is one."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def checked_states(states: ArrayLike, rows: int) -> np.ndarray:
    """`states` as an array (rows, hidden) of finite numbers."""
    array = as_array(states, "states")
    if array.ndim != 2 or len(array) != rows or not array.shape[1]:
        raise StudyError(
            f"states has shape {array.shape}; the target needs ({rows}, hidden)."
        )
    if array.dtype.kind not in "biuf":
        raise StudyError(f"states holds {array.dtype}, and must hold numbers.")
    if len(bad := np.flatnonzero(~np.isfinite(array).all(1))):
        raise StudyError(f"states has non-finite values, first in row {bad[0]}.")
    return array


def spans(states: np.ndarray) -> np.ndarray:
    """How far each feature strays from its value in the first row, or 1 if never."""
    first = states[0].astype(np.float64)
    span = np.maximum(states.max(0) - first, first - states.min(0))
    return np.where(span > 0, span, 1)


def conditioned(states: np.ndarray, device: str) -> Tensor:
    """Float32 states, each feature moved into [-1, 1] before precision is lost.

    Standardising undoes any shift and scale, so this leaks nothing between folds.
    """
    shifted = np.subtract(states, states[:1], dtype=np.float64)
    shifted /= spans(states)
    return torch.as_tensor(shifted, dtype=torch.float32, device=device)


@dataclass(frozen=True)
class Features:
    """Every row's coordinates for one fold, on a scale where the total variance is 1.

    Attributes:
        scores: On the principal axes of the fit rows (rows, rank).
        variance: That of the fit rows on each of those axes (rank,).
        spare: On the further axes that only the validation rows span (rows, axes).
        factors: Matrices (hidden, ...) to (..., rank) whose product, once the states
            are multiplied by `scale`, takes them to their scores less a constant.
        scale: Standardises each feature (hidden,).
    """

    scores: Tensor
    variance: Tensor
    spare: Tensor
    factors: list[Tensor]
    scale: Tensor

    def in_states(self, weights: Tensor) -> Tensor:
        """A map of the scores (dim, rank) as a map of the states (dim, hidden)."""
        for factor in reversed(self.factors):
            weights = weights @ factor.T
        return weights * self.scale


def _axes(products: Tensor, floor: float | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors that are more than float32 rounding."""
    values, vectors = torch.linalg.eigh(products)
    keep = values > (1e-6 * values[-1] if floor is None else floor)
    return values[keep], vectors[:, keep]


def _gram(x: Tensor) -> Tensor:
    """The lower triangle of x x', which is all that `eigh` reads."""
    products = x.new_zeros(len(x), len(x))
    for start in range(0, len(x), GRAM_ROWS):
        end = start + GRAM_ROWS
        products[start:end, :end] = x[start:end] @ x[:end].T
    return products


def principal_features(x: Tensor, fit: np.ndarray, validation: np.ndarray) -> Features:
    """Standardise states (rows, hidden) on the `fit` rows, and rotate to their axes.

    A ridge-penalised linear map lies in the span of its training rows, so this loses
    nothing unless rows and features both outnumber MAX_RANK. Then the leading axes
    come from a randomised range finder, which keeps the cost linear in the rows.
    """
    train = x[fit]
    mean = train.mean(0)
    varies = train.amax(0) > train.amin(0)
    spread = (train - mean).square_().mean(0).sqrt()
    scale = torch.where(varies, 1 / (spread * varies.sum().sqrt()), 0)
    x = (x - mean).mul_(scale)
    factors = []
    if min(train.shape) > MAX_RANK:
        seeded = torch.Generator().manual_seed(0)
        mix = torch.randn(MAX_RANK, len(fit), generator=seeded).to(x.device)
        factors.append(torch.linalg.qr((mix @ x[fit]).T).Q)
        x = x @ factors[0]
    train = x[fit]
    if x.shape[1] <= len(fit):
        values, vectors = _axes(train.T @ train)
        factors.append(vectors)
        return Features(x @ vectors, values / len(fit), x[:, :0], factors, scale)

    # With more features than rows, work from the products between rows.
    others = np.setdiff1d(np.arange(len(x)), fit)
    values, vectors = _axes(_gram(train))
    scores = x.new_empty(len(x), len(values))
    scores[fit] = vectors * values.sqrt()
    factors += [train.T, vectors / values.sqrt()]
    scores[others] = x[others] @ factors[-2] @ factors[-1]
    unexplained = x[others] @ x[validation].T - scores[others] @ scores[validation].T
    held = np.searchsorted(others, validation)
    rest, directions = _axes(unexplained[held], floor=SPARE_FLOOR)
    spare = x.new_zeros(len(x), len(rest))  # the fit rows lie on their own axes
    spare[others] = unexplained @ (directions / rest.sqrt())
    return Features(scores, values / len(fit), spare, factors, scale)
