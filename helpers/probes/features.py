"""The front end that every matched probe shares."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from helpers.errors import StudyError
from helpers.probes.arrays import as_array

MAX_RANK = 1024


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


def principal_scores(x: Tensor, fit: np.ndarray) -> tuple[Tensor, Tensor]:
    """Standardise on the `fit` rows and rotate into their principal axes.

    A ridge-penalised linear map lies in the span of its training rows, so this loses
    nothing unless rows and features both outnumber MAX_RANK. Then the leading axes
    come from a randomised range finder, which keeps the cost linear in the rows.

    Args:
        x: States (rows, hidden).
        fit: The rows that set the mean, scale and axes.

    Returns:
        Every row's coordinates (rows, rank) and each axis's variance (rank,), on a
        scale where the total variance is 1.
    """
    train = x[fit]
    mean = train.mean(0)
    varies = train.amax(0) > train.amin(0)
    spread = (train - mean).square_().mean(0).sqrt()
    x = (x - mean).mul_(torch.where(varies, 1 / (spread * varies.sum().sqrt()), 0))
    if min(train.shape) > MAX_RANK:
        train, seeded = x[fit], torch.Generator().manual_seed(0)
        mix = torch.randn(MAX_RANK, len(fit), generator=seeded).to(x.device)
        x = x @ torch.linalg.qr((mix @ train).T).Q
    train = x[fit]
    wide = train.shape[1] > len(train)
    cross = x @ train.T if wide else train.T @ train
    values, vectors = torch.linalg.eigh(cross[fit] if wide else cross)
    keep = values > 1e-6 * values[-1]  # below this, float32 axes are rounding noise
    values, vectors = values[keep], vectors[:, keep]
    scores = cross @ (vectors / values.sqrt()) if wide else x @ vectors
    return scores, values / len(fit)
