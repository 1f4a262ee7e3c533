"""The target of proof graphs, with each node's rank."""

from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.errors import StudyError
from helpers.probes.targets import Target, graph_target
from helpers.tasks.graphs import path_lengths


def node_ranks(graph: nx.DiGraph) -> list[tuple[int, int]]:
    """Each node's distance from the conclusion and its height above the leaves."""
    order = list(nx.topological_sort(graph))
    height: dict = {}
    for node in order:
        height[node] = max((height[p] + 1 for p in graph.pred[node]), default=0)
    below: dict = {}
    for node in reversed(order):
        below[node] = min((below[c] + 1 for c in graph.succ[node]), default=0)
    return [(below[node], height[node]) for node in graph]


def proof_target(
    graphs: Sequence[nx.DiGraph],
    groups: ArrayLike | None = None,
    kind: str = "undirected",
) -> Target:
    """Make the target of graphs whose edges run from premise to conclusion.

    The rows are the nodes of each graph in order. `groups` has a label for each graph
    or for each row.
    """
    for index, graph in enumerate(graphs):
        if not isinstance(graph, nx.DiGraph) or not len(graph):
            raise StudyError(f"Graph {index} must be a networkx DiGraph with nodes.")
        if not nx.is_directed_acyclic_graph(graph):
            raise StudyError(f"Graph {index} has a cycle, so it is no proof.")
    sizes = [len(graph) for graph in graphs]
    if groups is not None and np.shape(groups) == (sum(sizes),):
        by_graph = pd.Series(np.asarray(groups)).groupby(
            np.repeat(range(len(sizes)), sizes)
        )
        if (by_graph.nunique(dropna=False) > 1).any():
            raise StudyError("groups puts the nodes of one graph in several groups.")
        groups = by_graph.first().to_numpy()
    target = graph_target([path_lengths(graph, kind) for graph in graphs], groups)
    ranks = np.concatenate([node_ranks(graph) for graph in graphs])
    return replace(target, ranks=np.unique(ranks, axis=0, return_inverse=True)[1])
