"""Keeps repeated problems in one group, so that none is in two folds.

A probe that is tested on a copy of a training row scores well on pure noise.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

# Rows are copies if they differ by less than this, in standard deviations of a feature.
# Reading one text in two batches changes its float32 state by about that much.
TOLERANCE = 1e-4
SKETCH = 8  # random directions along which rows are compared
# From so few features, such as a token count, a linear probe can memorise nothing.
FEW_FEATURES = 2


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(links, directed=False)[1]


def merged(groups: np.ndarray, copies: ArrayLike) -> np.ndarray:
    """Group numbers (rows,) after joining the groups that share a label in `copies`."""
    copy = pd.factorize(pd.Series(copies))[0]
    count = groups.max() + 1
    return _components(count + copy.max() + 1, groups, count + copy)[groups]


def copies_among(states: np.ndarray, graphs: np.ndarray | None = None) -> np.ndarray:
    """A label for each row (rows,) that only its copies share.

    With `graphs`, the graph of each row, whole graphs are compared: two proofs may
    share a statement without being the same problem.
    """
    if states.shape[1] <= FEW_FEATURES:
        return np.arange(len(states))
    centred = states - states.mean(0, dtype=np.float64)
    spread = centred.std(0)
    directions = np.random.default_rng(0).normal(size=(states.shape[1], SKETCH))
    directions /= np.where(spread > 0, spread, np.inf)[:, None]
    sketch = centred @ directions / np.sqrt(directions.size)
    if graphs is not None:
        sketch = pd.DataFrame(sketch).groupby(graphs).mean().to_numpy()
    distinct, index = np.unique(sketch.round(6), axis=0, return_inverse=True)
    close = KDTree(distinct).query_pairs(TOLERANCE, output_type="ndarray")
    labels = _components(len(distinct), *close.T)[index]
    return labels if graphs is None else labels[graphs]
