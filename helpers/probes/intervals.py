"""Intervals that resample groups and seeds, never pairs, folds or layers."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A mean held-out Spearman, or a paired difference of such means.

    Attributes:
        by_seed: The mean over folds for each seed (seeds,).
        influence: The derivative with respect to each group's weight (groups,).
        converged: The share of fits that converged; the lower, in a difference.
    """

    by_seed: np.ndarray
    influence: np.ndarray
    converged: float

    @classmethod
    def of(cls, fits: pd.DataFrame) -> "Estimate":
        """From the fits of one probe over all seeds and folds."""
        fits = fits.dropna(subset="spearman")
        return cls(
            fits.groupby("seed").spearman.mean().to_numpy(),
            np.mean(fits.influence.tolist(), axis=0),
            float(fits.converged.mean()),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference. Both sides must cover the same problems."""
        return Estimate(
            self.by_seed - other.by_seed,
            self.influence - other.influence,
            min(self.converged, other.converged),
        )

    def draws(self) -> np.ndarray:
        """Bootstrap resamples of the estimate (RESAMPLES,).

        A resample reweights the groups, which moves the estimate by their influence
        (the bootstrap to first order, with the probes held fixed), and redraws the
        seeds, which set the folds, the initial map and the batches. Estimates on the
        same problems get the same resamples, so their draws are joint.
        """
        rng = np.random.default_rng(0)
        groups = rng.choice(self.influence, (RESAMPLES, len(self.influence))).sum(1)
        seeds = rng.choice(self.by_seed, (RESAMPLES, len(self.by_seed))).mean(1)
        return groups - self.influence.sum() + seeds

    def interval(self) -> dict[str, float]:
        """The estimate with a 95% bootstrap interval."""
        low, high = np.quantile(self.draws(), [0.025, 0.975])
        return {
            "estimate": self.by_seed.mean(),
            "low": low,
            "high": high,
            "seeds": len(self.by_seed),
            "converged": self.converged,
        }


@dataclass(frozen=True)
class Interval:
    """A measure whose 95% interval was worked out in some other way."""

    estimate: float
    low: float
    high: float
    seeds: int
    converged: float

    def interval(self) -> dict[str, float]:
        return asdict(self)
