"""Compression against the gap across models, where a model is one observation."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

MIN_MODELS = 6  # with fewer, resampling models says too little
RESAMPLES = 1000
STATISTICS = (
    "norm_mean",
    "norm_variance",
    "participation_ratio",
    "effective_rank",
    "isotropy",
)


def correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Spearman's rho along the last axis, and 0 if either side is constant."""
    return pearson(rankdata(x, axis=-1), rankdata(y, axis=-1))


def _left_out_skill(models: list[np.ndarray]) -> float:
    """1 - error of a line fitted to the other models / error of their mean."""
    line = mean = 0.0
    for k, own in enumerate(models):
        x, y = np.vstack(models[:k] + models[k + 1 :]).T
        slope = np.cov(x, y)[0, 1] / (x.var(ddof=1) or 1)
        line += np.mean((y.mean() + slope * (own[:, 0] - x.mean()) - own[:, 1]) ** 2)
        mean += np.mean((y.mean() - own[:, 1]) ** 2)
    return 1 - line / mean if mean else 0.0


def across_models(link: pd.DataFrame) -> pd.DataFrame:
    """Each statistic against each outcome, over the layers of all models.

    Args:
        link: `model, protocol, outcome, score` and the STATISTICS, a row a layer.

    Returns:
        `spearman` with an interval that resamples whole models, the `left_out_skill`
        of predicting one model from the rest, and whether there are `enough` models
        to conclude from. It is empty with fewer than two models.
    """
    rows, keys = [], ["protocol", "statistic", "outcome"]
    long = link.melt(["model", "protocol", "outcome", "score"], STATISTICS, "statistic")
    for key, part in long.groupby(keys, sort=False):
        models = [
            own[["value", "score"]].to_numpy() for _, own in part.groupby("model")
        ]
        if len(models) < 2:
            continue
        picks = np.random.default_rng(0).integers(
            len(models), size=(RESAMPLES, len(models))
        )
        distinct, counts = np.unique(np.sort(picks), axis=0, return_counts=True)
        draws = [correlation(*np.vstack([models[k] for k in p]).T) for p in distinct]
        low, high = np.quantile(np.repeat(draws, counts), [0.025, 0.975])
        rows.append(
            dict(zip(keys, key, strict=True))
            | {
                "models": len(models),
                "spearman": float(correlation(*np.vstack(models).T)),
            }
            | {"low": low, "high": high, "left_out_skill": _left_out_skill(models)}
            | {"enough": len(models) >= MIN_MODELS}
        )
    return pd.DataFrame(rows)


def pearson(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis, and 0 if either side is constant."""
    u = x - x.mean(-1, keepdims=True)
    v = y - y.mean(-1, keepdims=True)
    return (u * v).sum(-1) / np.sqrt((u * u).sum(-1) * (v * v).sum(-1) + 1e-300)
