"""Turns the states and targets that a caller passes into those that probes take."""

from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from helpers.errors import StudyError
from helpers.probes.arrays import as_array
from helpers.probes.features import checked_states
from helpers.probes.proofs import proof_target
from helpers.probes.repeats import copies_among
from helpers.probes.targets import Target, depth_target, graph_target, matrix_target


def _first_item(target: Any) -> Any:
    return target[0] if isinstance(target, list | tuple) and target else None


def distance_target(distances: Any, groups: ArrayLike | None = None) -> Target:
    """The target of one matrix (n, n), or of a list with a matrix for each graph."""
    if as_array(_first_item(distances), "distances").ndim == 2:
        return graph_target(distances, groups)
    return matrix_target(as_array(distances, "distances"), groups)


def structure_target(target: Any, groups: ArrayLike | None = None) -> Target:
    """The target of depths (n,), or of a list of proof graphs."""
    if isinstance(target, nx.Graph) or not isinstance(target, Iterable):
        raise StudyError("target must be depths, or a list of networkx DiGraphs.")
    is_list = isinstance(target, list | tuple)
    if is_list and any(isinstance(item, nx.Graph) for item in target):
        return proof_target(target, groups)  # type: ignore[arg-type]
    return depth_target(target, groups)  # type: ignore[arg-type]


def any_target(target: Any, groups: ArrayLike | None = None) -> Target:
    """The target of depths, graphs or distances, whichever was passed."""
    first = _first_item(target)
    is_distances = getattr(target, "ndim", 0) == 2 or (
        not isinstance(first, nx.Graph) and as_array(first, "target").ndim > 0
    )
    return (distance_target if is_distances else structure_target)(target, groups)


def checked_inputs(states: ArrayLike, target: Target) -> tuple[np.ndarray, Target]:
    """The states as an array, and the target with repeated rows in one group."""
    array = checked_states(states, len(target.groups))
    return array, target.with_copies_joined(copies_among(array, target.graphs))
