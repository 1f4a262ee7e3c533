"""How often the 95% intervals hold the truth, over many simulated data sets.

Run with `python benchmarks/interval_coverage.py`. The truth is the mean estimate over
all the data sets. It writes data/calibration/coverage.csv, which the paper shows.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from tqdm import trange

from helpers.analysis.audit import fitter
from helpers.analysis.questions import both_probes, gap
from helpers.files import write_atomically
from helpers.probes.intervals import Estimate
from helpers.probes.sweep import sweep
from helpers.probes.targets import Target, depth_target
from helpers.project import TEMPLATE
from helpers.results.tables import csv_bytes

DATA_SETS = 200
ROWS = 150
FEATURES = 64
STRENGTHS = {"noise": 0.0, "weak": 1.0, "strong": 3.0}
SIZES = {"seeds": 5, "folds": 5}


def measures(seed: int) -> dict[str, Estimate]:
    """Draw one data set, and estimate scores and differences on it."""
    rng = np.random.default_rng(seed)
    depth = rng.permutation(np.arange(ROWS) % 5)
    target = depth_target(depth)
    states = {}
    found = {}
    for name, strength in STRENGTHS.items():
        signal = strength * (depth[:, None] - 2) / np.sqrt(FEATURES)
        states[name] = signal + rng.standard_normal((ROWS, FEATURES))
        fits = sweep(states[name], target, geometries="euclidean", **SIZES)
        found[f"score, {name}"] = Estimate.of(fits)
    found["weak less noise"] = found["score, weak"] - found["score, noise"]
    found["strong less weak"] = found["score, strong"] - found["score, weak"]

    # The hyperbolic probe's LayerNorm removes a signal that all features share, and
    # the Euclidean probe fails at this scale. So neither reads these states.
    shared = (depth[:, None] - 2) / 3 + rng.standard_normal((ROWS, 4 * FEATURES))
    found["workshop gap, none"] = workshop_gap(40 * shared, target)
    return found | collapse(seed)


def workshop_gap(states: np.ndarray, target: Target) -> Estimate:
    """Estimate the lead of the workshop's hyperbolic probe."""
    return gap(both_probes(fitter(target, **SIZES), states))


def collapse(seed: int) -> dict[str, Estimate]:
    """Draw a data set on which only the workshop's Euclidean probe fails."""
    rng = np.random.default_rng([seed, 1])
    depth = rng.permutation(np.arange(ROWS) % 5)
    signal = np.outer(depth - 2, np.resize([1, -1], 4 * FEATURES)) / 8
    states = 40 * (signal + rng.standard_normal(signal.shape))
    return {"workshop gap, large": workshop_gap(states, depth_target(depth))}


def coverage(measure: Callable[[int], dict[str, Estimate]]) -> pd.DataFrame:
    """The share of the data sets in which each interval holds the truth."""
    rows = pd.DataFrame(
        {"measure": name, **value.interval()}
        for seed in trange(DATA_SETS)
        for name, value in measure(seed).items()
    )
    rows["truth"] = rows.groupby("measure").estimate.transform("mean")
    rows["covered"] = rows.truth.between(rows.low, rows.high)
    rows["half_width"] = (rows.high - rows.low) / 2
    return rows.groupby("measure", as_index=False, sort=False).agg(
        data_sets=("truth", "size"),
        truth=("truth", "first"),
        spread=("estimate", "std"),
        half_width=("half_width", "mean"),
        coverage=("covered", "mean"),
    )


if __name__ == "__main__":
    table = coverage(measures)
    print(table.round(3).to_string(index=False))
    write_atomically(TEMPLATE / "data/calibration/coverage.csv", csv_bytes(table))
