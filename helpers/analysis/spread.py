"""The spread of some states, and the score that it predicts for the Euclidean probe.

That probe starts with distances in proportion to the spread, and its 100 steps cannot
undo a large one. Spread ignores the norm, so it can rise while the norm falls.
"""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from helpers.project import CALIBRATION

TRAINABLE = 0.2  # a root mean square for one feature at which that probe trains well
CURVE = CALIBRATION / "curve.json"


def spread(states: np.ndarray, depths: ArrayLike | None = None) -> float:
    """The root mean square, for one feature, of states (n, hidden) about their mean.

    Given each row's depth (n,), a row is taken about the mean of its own depth.
    """
    labels = np.zeros(len(states)) if depths is None else np.asarray(depths)
    table = pd.DataFrame(states, dtype=np.float64)
    residuals = table - table.groupby(labels).transform("mean")
    return float(np.sqrt(np.square(residuals.to_numpy()).mean()))


def rescaled(states: np.ndarray) -> np.ndarray:
    """States divided by the one number that makes them TRAINABLE, with no target."""
    return states * np.float32(TRAINABLE / (spread(states) or TRAINABLE))


def at_spread(states: np.ndarray, wanted: float, depths: ArrayLike) -> np.ndarray:
    """States multiplied by the one number that gives them a spread."""
    return states * np.float32(wanted / spread(states, depths))


@dataclass(frozen=True)
class Curve:
    """The Euclidean probe's held-out Spearman as a function of spread s.

        score = top / (1 + (s / m)^steepness)
        m = midpoint (hidden / 1000)^width_power (rows / 1000)^rows_power

    It holds for states from which depth can be read well, as from natural prompts.
    """

    top: float
    midpoint: float
    steepness: float
    width_power: float
    rows_power: float

    @classmethod
    def frozen(cls) -> Self:
        """The curve that benchmarks/spread_curve.py fitted, and that the rules test."""
        return cls(**json.loads(CURVE.read_text()))

    def _middle(self, hidden: ArrayLike, rows: ArrayLike) -> np.ndarray:
        middle = np.log(self.midpoint)
        middle += self.width_power * np.log(np.divide(hidden, 1000))
        return middle + self.rows_power * np.log(np.divide(rows, 1000))

    def __call__(
        self, spread: ArrayLike, hidden: ArrayLike, rows: ArrayLike
    ) -> ArrayLike:
        size = np.log(np.maximum(spread, 1e-300))
        return self.top * expit(self.steepness * (self._middle(hidden, rows) - size))

    def spread_for(self, score: float, hidden: int, rows: int) -> float:
        """The spread at which the curve gives a score."""
        size = self._middle(hidden, rows) - logit(score / self.top) / self.steepness
        return float(np.exp(size))


def predicted_score(states: np.ndarray, depths: ArrayLike) -> float:
    """What the frozen curve says that the workshop's Euclidean probe will score."""
    rows, hidden = states.shape
    return float(np.asarray(Curve.frozen()(spread(states, depths), hidden, rows)))
