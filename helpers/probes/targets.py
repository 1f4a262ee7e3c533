"""What a probe must reproduce: distances between problems, or within graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.errors import StudyError
from helpers.probes.arrays import as_array
from helpers.probes.repeats import merged

BLOCK = 8  # rows whose pairs are taken together in training
FIRST, SECOND = np.triu_indices(BLOCK, 1)
MAX_PAIRS = 100_000  # scored in one fold; past this, pairs are sampled
VALIDATION_SHARE = 0.15
FEWEST_TO_FIT = 5  # groups


def groups_needed(folds: int) -> int:
    """The fewest groups that give every fold something to fit, tune and score."""
    return max(10, 3 * folds)


@dataclass(frozen=True)
class Fold:
    """Row indices. No group is in two of the three parts."""

    seed: int
    index: int
    fit: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def train(self) -> np.ndarray:
        return np.union1d(self.fit, self.validation)


@dataclass(frozen=True)
class Target:
    """Distances among rows.

    Attributes:
        distance: Maps two arrays of rows to distances, nan for a pair to leave out.
        values: What `distance` reads, which with the rest identifies the target.
        groups: The group of each row, numbered from 0 (rows,).
        graphs: The graph of each row, ascending, if pairs lie only within graphs.
        ranks: For graphs, a number for each row that nodes of one rank share.
    """

    distance: Callable[[np.ndarray, np.ndarray], np.ndarray]
    values: np.ndarray
    groups: np.ndarray
    graphs: np.ndarray | None = None
    ranks: np.ndarray | None = None

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def is_scored_pair(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Which pairs are trained on and scored.

        Two problems of one group are not, since a repeat is at distance 0 from its
        copy in any representation.
        """
        return i != j if self.graphs is not None else self.groups[i] != self.groups[j]

    def with_copies_joined(self, copies: ArrayLike) -> "Target":
        """This target, with the rows that share a label in `copies` in one group."""
        return replace(self, groups=merged(self.groups, copies))

    def folds(self, seed: int, count: int) -> list[Fold]:
        """Grouped folds, each with a share of its training groups held out."""
        if count < 2:
            raise StudyError(f"Held-out scoring needs at least 2 folds, not {count}.")
        if self.n_groups < (needed := groups_needed(count)):
            raise StudyError(
                f"Too few groups: {count} folds need {needed}, "
                f"and there are {self.n_groups}. Repeats count as one."
            )
        rng = np.random.default_rng([seed, count])
        home = rng.permutation(self.n_groups) % count
        return [self._fold(seed, index, home == index, rng) for index in range(count)]

    def without_test(self, seed: int) -> Fold:
        """A fold that trains on every group, for a probe that is to be kept."""
        if self.n_groups < FEWEST_TO_FIT:
            raise StudyError(
                f"Too few groups: a probe needs {FEWEST_TO_FIT}, and there are "
                f"{self.n_groups}. Repeats count as one."
            )
        is_test = np.zeros(self.n_groups, bool)
        return self._fold(seed, 0, is_test, np.random.default_rng(seed))

    def _fold(
        self, seed: int, index: int, is_test: np.ndarray, rng: np.random.Generator
    ) -> Fold:
        rest = rng.permutation(np.flatnonzero(~is_test))
        cut = max(2, round(VALIDATION_SHARE * len(rest)))
        parts = rest[cut:], rest[:cut], np.flatnonzero(is_test)
        rows = [np.flatnonzero(np.isin(self.groups, part)) for part in parts]
        return Fold(seed, index, *rows)

    def _spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the size of each graph among `rows`."""
        assert self.graphs is not None
        _, at, sizes = np.unique(
            self.graphs[rows], return_index=True, return_counts=True
        )
        return rows[at], sizes

    def blocks(
        self, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random blocks of `rows` (count, BLOCK) and their distances (count, pairs)."""
        if self.graphs is None:
            picked = rows[rng.integers(len(rows), size=(count, BLOCK))]
            valid = self.is_scored_pair(picked[:, FIRST], picked[:, SECOND])
        else:
            starts, sizes = self._spans(rows)
            chosen = rng.integers(len(starts), size=count)
            size = sizes[chosen, None]
            slots = np.arange(max(BLOCK, sizes.max()))
            keys = rng.random((count, len(slots))) + (slots >= size)
            nodes = keys.argsort(1)[:, :BLOCK]
            valid = (nodes < size)[:, SECOND]  # padding sorts last
            picked = starts[chosen, None] + np.minimum(nodes, size - 1)
        distances = self.distance(picked[:, FIRST], picked[:, SECOND])
        return picked, np.where(valid, distances, np.nan)

    def pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pairs to score among `rows`: both ends (i < j) and the distance."""
        if self.graphs is not None:
            i, j = np.hstack(
                [
                    start + np.array(np.triu_indices(size, 1))
                    for start, size in zip(*self._spans(rows), strict=True)
                ]
            )
        elif len(rows) * (len(rows) - 1) <= 2 * MAX_PAIRS:
            i, j = rows[np.array(np.triu_indices(len(rows), 1))]
        else:
            i, j = np.sort(np.random.default_rng(0).choice(rows, (2, MAX_PAIRS)), 0)
        distances = self.distance(i, j)
        keep = np.isfinite(distances) & self.is_scored_pair(i, j)
        return i[keep], j[keep], distances[keep]


def _numbered(groups: ArrayLike | None, count: int) -> np.ndarray:
    if groups is None:
        return np.arange(count)
    labels = as_array(groups, "groups")
    if labels.shape != (count,):
        raise StudyError(f"groups has shape {labels.shape}; expected ({count},).")
    if len(blank := np.flatnonzero(pd.isna(labels))):
        raise StudyError(f"groups has a missing label, first in row {blank[0]}.")
    return pd.factorize(labels, sort=True)[0]


def _check_varies(values: np.ndarray) -> None:
    if not values.size or values.min() == values.max():
        raise StudyError("The target is constant, so there is nothing to predict.")


def _checked_matrix(distances: ArrayLike) -> np.ndarray:
    matrix = as_array(distances, "distances")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise StudyError(f"distances has shape {matrix.shape}; expected (n, n).")
    if matrix.dtype.kind not in "biuf":
        raise StudyError(f"distances holds {matrix.dtype}, and must hold numbers.")
    # Rounding leaves a little on the diagonal of distances computed in float32.
    largest = np.max(matrix, initial=0, where=np.isfinite(matrix))
    if (np.abs(matrix.diagonal().astype(float)) > 0.01 * largest).any():
        raise StudyError(
            "distances is not 0 on its diagonal, so it looks like a similarity matrix. "
            "Pass distances, in which a larger number means further apart."
        )
    if (matrix < 0).any():
        raise StudyError("distances has negative entries.")
    for at in range(0, len(matrix), 512):  # in strips, to need no second matrix
        strip, mirror = matrix[at : at + 512], matrix[:, at : at + 512].T
        if not np.allclose(strip, mirror, rtol=1e-3, atol=1e-5, equal_nan=True):
            raise StudyError("distances is not symmetric.")
    return matrix


def depth_target(depths: ArrayLike, groups: ArrayLike | None = None) -> Target:
    """The absolute difference in depth between two problems."""
    values = as_array(depths, "depths")
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise StudyError(
            f"The depths must be one number for each row, and are {values.dtype} of "
            f"shape {values.shape}."
        )
    values = values.astype(float)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise StudyError(f"A depth is missing or infinite, first in row {bad[0]}.")
    _check_varies(values)
    return Target(
        lambda i, j: np.abs(values[i] - values[j]),
        values,
        _numbered(groups, len(values)),
    )


def matrix_target(distances: ArrayLike, groups: ArrayLike | None = None) -> Target:
    """Given distances (n, n) between problems."""
    matrix = _checked_matrix(distances)
    if not np.isfinite(matrix).all():
        raise StudyError("distances has non-finite entries.")
    above = [matrix[row, row + 1 :] for row in range(len(matrix) - 1)]
    _check_varies(np.array([(row.min(), row.max()) for row in above]))
    return Target(
        lambda i, j: matrix[i, j].astype(float), matrix, _numbered(groups, len(matrix))
    )


def graph_target(
    matrices: Sequence[ArrayLike], groups: ArrayLike | None = None
) -> Target:
    """Distances among the nodes of each graph, whose rows follow one another.

    Args:
        matrices: For each graph (nodes, nodes), nan or inf where there is no path.
            The last node is the conclusion.
        groups: The group of each graph.
    """
    squares = [_checked_matrix(matrix).astype(float) for matrix in matrices]
    above = np.concatenate([[], *(m[np.triu_indices(len(m), 1)] for m in squares)])
    _check_varies(above[np.isfinite(above)])
    if np.isin(above[np.isfinite(above)], (0, 1)).all():
        raise StudyError(
            "distances holds only 0 and 1, so it looks like adjacency matrices. Pass "
            "path lengths, such as those of networkx.floyd_warshall_numpy."
        )
    sizes = np.array([len(matrix) for matrix in squares])
    flat = np.concatenate([matrix.ravel() for matrix in squares])
    flat[np.isinf(flat)] = np.nan
    graphs = np.repeat(np.arange(len(sizes)), sizes)
    node = np.arange(len(graphs)) - (sizes.cumsum() - sizes)[graphs]
    line = ((sizes**2).cumsum() - sizes**2)[graphs] + node * sizes[graphs]
    return Target(
        lambda i, j: flat[line[i] + node[j]],
        flat,
        _numbered(groups, len(sizes))[graphs],
        graphs,
    )
