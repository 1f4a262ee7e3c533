"""The length baseline: features from which a linear probe fits any smooth function.

A mean over tokens holds ratios of lengths, and a trace grows faster than its depth, so
a probe that is linear in the counts would understate what length alone gives away.
"""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from helpers.analysis.questions import Fit, depth_score
from helpers.probes.intervals import Estimate

CENTRES = 12  # of the bumps at each width
WIDTHS = (0.4, 0.2, 0.1)  # on the scale of ranks, which run from 0 to 1


def _bumps(values: np.ndarray) -> list[np.ndarray]:
    """Gaussian bumps (rows, centres) of each width, on ranked columns (rows, k)."""
    ranks = rankdata(values, axis=0) / len(values)
    distinct = np.unique(ranks, axis=0)
    count = min(len(distinct), CENTRES * values.shape[1] ** 2)
    centres = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]
    squares = cdist(ranks, centres, "sqeuclidean") / values.shape[1]
    return [np.exp(-squares / (2 * width**2)) for width in WIDTHS]


def length_features(lengths: ArrayLike) -> np.ndarray:
    """A smooth basis (rows, features) over one or several counts (rows, k).

    It has bumps along each count, along their sum and each of their ratios, and over
    all of them together. Wide bumps are alike, so a ridge penalty prefers smooth fits.
    """
    counts = np.asarray(lengths, float)
    counts = counts.reshape(len(counts), -1)
    logs = np.arcsinh(counts)  # as the logarithm, and defined at 0
    axes = list(logs.T)
    features = [counts, logs]
    if counts.shape[1] > 1:
        axes.append(counts.sum(1))
        axes += [first - second for first, second in combinations(logs.T, 2)]
        features += _bumps(counts)
    for axis in axes:
        features += _bumps(axis[:, None])
    return np.hstack(features)


def length_score(fit: Fit, counts: np.ndarray) -> Estimate:
    """How well depth is read from counts (rows, k): from all, or the best one alone."""
    choices = [counts, *counts.T] if counts.shape[1] > 1 else [counts]
    scores = [depth_score(fit, length_features(each)) for each in choices]
    return max(scores, key=lambda score: score.mean)
