"""Sums up what an intervention does to single problems."""

import numpy as np
import pandas as pd
from scipy.stats import t as student

FEWEST_FOR_INTERVAL = 5  # problems


def means(rows: pd.DataFrame, keys: list[str], values: list[str]) -> pd.DataFrame:
    """Average over problems, with 95% t intervals where there are enough."""
    groups = rows.groupby(keys, sort=False)
    table = groups.size().to_frame("problems")
    for name in values:
        half = groups[name].sem() * student.ppf(0.975, table.problems - 1)
        half = half.where(table.problems >= FEWEST_FOR_INTERVAL)
        table[name] = groups[name].mean()
        table[f"{name}_low"] = table[name] - half
        table[f"{name}_high"] = table[name] + half
    return table.reset_index()


def read_depth(distances: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Find the depth that best explains each row's distances to known depths.

    It minimises the sum over k of (distances[row, k] - |depth - known[k]|)^2.
    """
    grid = np.linspace(known.min() - 1, known.max() + 1, 601)
    expected = np.abs(grid[:, None] - known)
    errors = (expected**2).sum(1) - 2 * distances @ expected.T  # less a constant
    return grid[errors.argmin(1)]
