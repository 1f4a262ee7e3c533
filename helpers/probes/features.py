"""The front end that every matched probe shares."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from helpers.errors import StudyError
from helpers.probes.arrays import as_array

MAX_RANK = 1024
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


def conditioned(states: np.ndarray, device: str) -> Tensor:
    """Float32 states, each feature moved into [-1, 1] before precision is lost.

    Standardising undoes any shift and scale, so this leaks nothing between folds.
    """
    shifted = np.subtract(states, states[:1], dtype=np.float64)
    span = np.maximum(shifted.max(0), -shifted.min(0))
    shifted /= np.where(span > 0, span, 1)
    return torch.as_tensor(shifted, dtype=torch.float32, device=device)


@dataclass(frozen=True)
class Features:
    """Every row's coordinates for one fold, on a scale where the total variance is 1.

    Attributes:
        scores: On the principal axes of the fit rows (rows, rank).
        variance: That of the fit rows on each of those axes (rank,).
        spare: On the further axes that only the validation rows span (rows, axes).
    """

    scores: Tensor
    variance: Tensor
    spare: Tensor


def _axes(products: Tensor, floor: float | None = None) -> tuple[Tensor, Tensor]:
    """Give the eigenvalues and eigenvectors that are more than float32 rounding."""
    values, vectors = torch.linalg.eigh(products)
    keep = values > (1e-6 * values[-1] if floor is None else floor)
    return values[keep], vectors[:, keep]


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
    x = (x - mean).mul_(torch.where(varies, 1 / (spread * varies.sum().sqrt()), 0))
    if min(train.shape) > MAX_RANK:
        seeded = torch.Generator().manual_seed(0)
        mix = torch.randn(MAX_RANK, len(fit), generator=seeded).to(x.device)
        x = x @ torch.linalg.qr((mix @ x[fit]).T).Q
    train = x[fit]
    if x.shape[1] <= len(fit):
        values, vectors = _axes(train.T @ train)
        return Features(x @ vectors, values / len(fit), x[:, :0])

    # With more features than rows, work from the products between rows.
    products = x @ train.T
    values, vectors = _axes(products[fit])
    scores = products @ (vectors / values.sqrt())
    unexplained = x @ x[validation].T - scores @ scores[validation].T
    rest, directions = _axes(unexplained[validation], floor=SPARE_FLOOR)
    spare = unexplained @ (directions / rest.sqrt())
    return Features(scores, values / len(fit), spare)
