"""Sums up what an intervention does to single problems."""

import pandas as pd
from scipy.stats import t as student

from helpers.probes.estimator import read_depth

__all__ = ["means", "read_depth"]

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
