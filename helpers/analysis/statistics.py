"""How compressed a set of states is."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.stats import t as student
from torch import Tensor

from helpers.analysis.link import STATISTICS
from helpers.analysis.spread import spread
from helpers.errors import StudyError
from helpers.probes.arrays import as_array
from helpers.probes.intervals import Interval

TINY = 1e-300
JACKKNIFE_PARTS = 10


def _counts(weights: Tensor) -> tuple[Tensor, Tensor]:
    """1 / sum(p^2) and exp(entropy(p)) of p = weights / sum; 0 if there is none."""
    p = weights / weights.sum().clamp(min=TINY)
    entropy = -(p * p.clamp(min=TINY).log()).sum()
    return p.sum() / p.square().sum().clamp(min=TINY), p.sum() * entropy.exp()


def _measures(
    norms: Tensor, singular: Tensor, direction: Tensor, mean: Tensor
) -> Tensor:
    cosine = direction @ mean / mean.norm().clamp(min=TINY)
    variance = norms.var(correction=0)
    return torch.stack([norms.mean(), variance, *_counts(singular), 1 - cosine.abs()])


def _moments(x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    norms, mean = x.norm(dim=1), x.mean(0)
    # Centring takes one direction away, and its zero value would have no gradient.
    singular = torch.linalg.svdvals(x - mean)[: len(x) - 1]
    return norms, singular, (x / norms.clamp(min=TINY)[:, None]).mean(0), mean


def measures(x: Tensor) -> Tensor:
    """The STATISTICS of float64 states (n, hidden), differentiably."""
    return _measures(*_moments(x))


def summary(
    norms: Tensor, singular: Tensor, direction: Tensor, mean: Tensor
) -> dict[str, float]:
    """Every statistic, from what a stream can accumulate.

    Args:
        norms: Of each state (n,).
        singular: The singular values of the centred states.
        direction: The mean of the states' unit vectors (hidden,).
        mean: The mean state (hidden,).
    """
    values = _measures(norms, singular, direction, mean).tolist()
    ratio, rank = _counts(singular.square())
    lengths = norms.cpu().numpy()
    return dict(zip(STATISTICS, values, strict=True)) | {
        "norm_median": float(np.median(lengths)),
        "norm_mad": float(np.median(np.abs(lengths - np.median(lengths)))),
        "eigen_participation_ratio": float(ratio),
        "eigen_effective_rank": float(rank),
    }


def layer_statistics(
    states: ArrayLike, depths: ArrayLike | None = None
) -> pd.DataFrame:
    """Compression statistics of pooled states (blocks, n, hidden), one row a block.

    With s the singular values of the centred states and p = s / sum(s), the
    `participation_ratio` is 1 / sum(p^2) and the `effective_rank` is exp(entropy(p)).
    The `eigen_` columns use s^2 in place of s. `isotropy` is 1 - |mean cosine to the
    uncentred centroid|. `norm_mad` is the median absolute deviation of the norms.
    `spread` is the root mean square, for one feature, of the states about their mean,
    or about the mean of their own depth if `depths` (n,) are given.
    """
    blocks = as_array(states, "states")
    if blocks.ndim != 3 or blocks.shape[1] < 2 or not blocks.size:
        raise StudyError(
            f"states has shape {blocks.shape}; expected (blocks, n, hidden), n >= 2."
        )
    if depths is not None:
        depths = as_array(depths, "depths")
        if depths.shape != blocks.shape[1:2] or pd.isna(depths).any():
            raise StudyError(
                f"depths must be {blocks.shape[1]} numbers, one for each row."
            )
    rows = []
    for layer, block in enumerate(blocks):
        if not np.isfinite(block).all():
            raise StudyError(f"states has non-finite values in block {layer}.")
        x = torch.from_numpy(block.astype(np.float64))
        rows.append({"layer": layer, **summary(*_moments(x))})
        rows[-1]["spread"] = spread(block, depths)
    return pd.DataFrame(rows)


def statistics_of(
    states: np.ndarray, depths: ArrayLike | None = None
) -> dict[str, float]:
    """The statistics of one layer's pooled states (n, hidden)."""
    return (
        layer_statistics(states[None], depths).drop(columns="layer").iloc[0].to_dict()
    )


def statistic_ratios(
    before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> dict[str, Interval]:
    """Each of the STATISTICS of `after` over that of `before`, on the same rows.

    The interval is a jackknife of the ratio's logarithm, leaving out whole groups.
    """

    def log_ratios(rows: np.ndarray) -> np.ndarray:
        old, new = (torch.tensor(x[rows], dtype=torch.float64) for x in (before, after))
        return (
            (measures(new).clamp(min=TINY) / measures(old).clamp(min=TINY))
            .log()
            .numpy()
        )

    count = min(JACKKNIFE_PARTS, groups.max() + 1)
    part = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % count
    whole = log_ratios(part >= 0)
    left_out = np.array([log_ratios(part != k) for k in range(count)])
    half = student.ppf(0.975, count - 1) * np.sqrt((count - 1) * left_out.var(0))
    ends = np.exp([whole, whole - half, whole + half]).T
    return {name: Interval(*own) for name, own in zip(STATISTICS, ends, strict=True)}
