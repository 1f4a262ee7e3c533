"""Imposes compression on states, and undoes it. Neither looks at the target."""

import numpy as np

NO_CHANGE = 0.1  # in the logarithm of a statistic
MASSIVE = 3  # features
MASSIVE_SIZE = 30  # times the mean norm


def _with_spectrum(states: np.ndarray, singular: np.ndarray) -> np.ndarray:
    """The same principal axes and mean, with other singular values."""
    mean = states.mean(0)
    u, _, axes = np.linalg.svd(states - mean, full_matrices=False)
    return (u * singular) @ axes + mean


def _spectrum(states: np.ndarray) -> np.ndarray:
    return np.linalg.svd(states - states.mean(0), compute_uv=False)


def shrunk(states: np.ndarray) -> np.ndarray:
    """States (n, hidden) whose k-th singular value is divided by k."""
    singular = _spectrum(states)
    return _with_spectrum(states, singular / np.arange(1, len(singular) + 1))


def with_massive(states: np.ndarray) -> np.ndarray:
    """A few features made huge, by an amount that varies a tenth between problems."""
    rng = np.random.default_rng(0)
    changed = states.copy()
    size = MASSIVE_SIZE * np.linalg.norm(states, axis=1).mean()
    features = rng.choice(states.shape[1], MASSIVE, replace=False)
    changed[:, features] += size * rng.normal(1, 0.1, (len(states), MASSIVE))
    return changed


def restored(states: np.ndarray, healthy: np.ndarray) -> np.ndarray:
    """`states` on their own axes, with the spectrum and the mean of `healthy`."""
    return _with_spectrum(states - states.mean(0), _spectrum(healthy)) + healthy.mean(0)


def cause(everything: float, ordinary: float) -> str:
    """Say whose change it is, given a statistic's ratio with and without outliers."""
    whole = np.log(everything)
    if abs(whole) < NO_CHANGE:
        return "no change"
    remains = np.log(ordinary) / whole
    return "ordinary tokens" if remains >= 0.5 else "massive activations"
