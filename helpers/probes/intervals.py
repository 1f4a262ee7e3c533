"""Intervals whose units are groups and seeds, never pairs, folds or layers.

The variance of a cross-validated score has three parts.

- The test groups are a sample. With the probes held fixed, that gives the sum of the
  groups' squared influences.
- The training groups are a sample too, and they are the same groups. For a weak signal
  a score is nearly a sum over (training row, test row) pairs in which each pair appears
  both ways round, and that doubles the variance. For a strong signal it adds less, so
  doubling errs on the wide side.
- The seeds set the folds, the start and the batches.

`benchmarks/interval_coverage.py` measures how often the intervals hold the truth.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import t as student

from helpers.errors import StudyError

RESAMPLES = 1000
TRAINING_FACTOR = 2  # multiplies the variance that holds the probes fixed
# An effect of 2.8 standard errors is found four times in five, at the 5% level.
DETECTABLE = 2.8 / 1.96  # half-widths
INFLUENCE = {
    "spearman": "influence",
    "ridge": "ridge_influence",
    "stress": "stress_influence",
    "structure": "structure_influence",
}


@dataclass(frozen=True)
class Interval:
    """A measure with its 95% interval.

    Attributes:
        estimate: The measure.
        low: The lower end.
        high: The upper end.
        seeds: How many seeds are behind it, or nan if it needs none.
        converged: The share of the fits behind it that converged.
        ridge: The same measure from plain ridge regressions, if there is one.
    """

    estimate: float
    low: float
    high: float
    seeds: float = np.nan
    converged: float = 1.0
    ridge: float = np.nan

    def interval(self) -> dict[str, float]:
        """The fields, and the smallest effect that was `detectable`."""
        return {**vars(self), "detectable": DETECTABLE * (self.high - self.low) / 2}


@dataclass(frozen=True)
class Estimate:
    """A mean held-out score, or a paired difference of such means.

    Attributes:
        by_seed: The mean over folds for each seed (seeds,).
        influence: The derivative with respect to each group's weight (groups,).
        converged: The share of fits that converged; the lower, in a difference.
        ridge: The same quantity for plain ridge regressions, or nan.
        bound: The most that its size can be: 1 for a correlation, and 2 for a
            difference of two.
    """

    by_seed: np.ndarray
    influence: np.ndarray
    converged: float
    ridge: float = np.nan
    bound: float = np.inf

    @classmethod
    def of(cls, fits: pd.DataFrame, score: str = "spearman") -> "Estimate":
        """Average one probe's fits over seeds and folds."""
        if fits.duplicated(["seed", "fold"]).any():
            raise StudyError(
                "These fits are of several probes. Pick the rows of one geometry, "
                "dimension and curvature."
            )
        fits = fits.dropna(subset=score)
        if fits.empty:
            raise StudyError(f"No fit has a {score}: no fold's distances vary.")
        has_ridge = score in ("spearman", "ridge") and "ridge" in fits
        return cls(
            fits.groupby("seed")[score].mean().to_numpy(),
            np.mean(fits[INFLUENCE[score]].tolist(), axis=0),
            1.0 if score == "ridge" else float(fits.converged.mean()),
            float(fits.ridge.mean()) if has_ridge else np.nan,
            np.inf if score == "stress" else 1.0,
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Take the paired difference. Both sides must cover the same problems."""
        if self.influence.shape != other.influence.shape:
            raise StudyError("The two sets of fits have different groups.")
        if self.by_seed.shape != other.by_seed.shape:
            raise StudyError("The two sets of fits have different seeds.")
        return Estimate(
            self.by_seed - other.by_seed,
            self.influence - other.influence,
            min(self.converged, other.converged),
            self.ridge - other.ridge,
            self.bound + other.bound,
        )

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean())

    def _deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """Terms for groups and for seeds whose squares sum to the variance."""
        groups = np.sqrt(TRAINING_FACTOR) * (self.influence - self.influence.mean())
        count = len(self.by_seed)
        return groups, (self.by_seed - self.mean) / np.sqrt(count * max(1, count - 1))

    def draws(self) -> np.ndarray:
        """Draw from the estimate's distribution (RESAMPLES,).

        Each group and seed gets a random normal weight. Estimates on the same problems
        get the same weights, so their draws are joint.
        """
        terms = np.concatenate(self._deviations())
        weights = np.random.default_rng(0).standard_normal((RESAMPLES, len(terms)))
        return self.mean + weights @ terms

    def interval(self) -> dict[str, float]:
        """The estimate with a 95% t interval, by Satterthwaite's approximation."""
        parts = self._deviations()
        variances = np.array([part @ part for part in parts]) + 1e-30
        freedom = np.array([max(1, len(part) - 1) for part in parts])
        joint_freedom = variances.sum() ** 2 / (variances**2 / freedom).sum()
        half = student.ppf(0.975, joint_freedom) * np.sqrt(variances.sum())
        return Interval(
            estimate=self.mean,
            low=max(self.mean - half, -self.bound),
            high=min(self.mean + half, self.bound),
            seeds=len(self.by_seed),
            converged=self.converged,
            ridge=self.ridge,
        ).interval()


def difference(
    first: pd.DataFrame, second: pd.DataFrame | None = None, score: str = "spearman"
) -> pd.Series:
    """One probe's mean score less another's, with a paired 95% interval.

    Args:
        first: The rows of one probe from `helpers.probe(..., intervals=True)`.
        second: Those of another geometry or representation, on the same rows, groups,
            seeds and folds. Without it, the interval is that of the first score.
        score: `spearman` or `stress`.

    Returns:
        `estimate`, `low`, `high`, and the smallest effect that was `detectable`.
    """
    if score not in ("spearman", "stress"):
        raise StudyError(f"score must be spearman or stress, not {score!r}.")
    tables = [first] if second is None else [first, second]
    if any(INFLUENCE[score] not in fits for fits in tables):
        raise StudyError("These fits need helpers.probe(..., intervals=True).")
    value = Estimate.of(first, score)
    if second is not None:
        value -= Estimate.of(second, score)
    return pd.Series(value.interval())[["estimate", "low", "high", "detectable"]]
