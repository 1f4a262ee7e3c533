"""Keeps repeated problems in one group, so that none is in two folds.

A probe that is tested on a copy of a training row scores well on pure noise.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

# Rows are copies if they differ by less than this, in standard deviations of a feature.
# Reading one text in two batches changes its float32 state by about that much.
TOLERANCE = 1e-4
# Lower precisions change it by far more, and by no fixed amount. Rows are near copies
# if every other row is this many times as far from them as they are from one another.
ISOLATION = 2.5
# A few large sets of rows are classes. Sets are of copies if each holds at most one
# part in this many of the rows, or if there are at least this many sets.
FEWEST_SETS = 15
MOST_NEIGHBOURS = 256
COARSE = 8  # directions that are enough to find exact copies
SKETCH = 64  # random directions along which rows are compared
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


def _tight_sets(distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Labels (points,) of sets of any size, if one gap in distance parts many."""
    ordered = np.sort(distances, axis=None)
    for gap in np.flatnonzero(ordered[1:] > ISOLATION * ordered[:-1])[::-1]:
        first, rank = (distances <= ordered[gap]).nonzero()
        labels = _components(len(distances), first, neighbours[first, rank])
        if (np.bincount(labels) > 1).sum() >= FEWEST_SETS:
            return labels
    return np.arange(len(distances))


def _near_copies(points: np.ndarray) -> np.ndarray:
    """A label for each point (points,) that only its isolated neighbours share."""
    count = min(len(points) // FEWEST_SETS, MOST_NEIGHBOURS)
    if count < 2:
        return np.arange(len(points))
    distances, neighbours = NearestNeighbors(n_neighbors=count).fit(points).kneighbors()
    is_jump = distances[:, 1:] > ISOLATION * distances[:, :-1]
    # A point's near copies are its neighbours up to the last jump in distance.
    is_copy = np.cumsum(is_jump[:, ::-1], axis=1)[:, ::-1] > 0
    first, rank = is_copy.nonzero()
    shape = len(points), len(points)
    links = coo_array((np.ones(len(first)), (first, neighbours[first, rank])), shape)
    small_sets = connected_components(links * links.T, directed=False)[1]
    return merged(small_sets, _tight_sets(distances, neighbours))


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
    coarse = sketch[:, :COARSE] * np.sqrt(SKETCH / COARSE)
    distinct, index = np.unique(coarse.round(6), axis=0, return_inverse=True)
    close = KDTree(distinct).query_pairs(TOLERANCE, output_type="ndarray")
    labels = _components(len(distinct), *close.T)[index]
    _, first_rows = np.unique(labels, return_index=True)
    labels = _near_copies(sketch[first_rows])[labels]
    labels = pd.factorize(labels)[0]
    return labels if graphs is None else labels[graphs]
