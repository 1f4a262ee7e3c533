"""Distances within a proof graph, and measures of its shape."""

import networkx as nx
import numpy as np
import pandas as pd

from helpers.tasks.problem import Problem, node_depths


def digraph(problem: Problem) -> nx.DiGraph:
    """A problem's proof, with edges from premise to conclusion."""
    graph = nx.empty_graph(len(problem.nodes), nx.DiGraph)
    graph.add_edges_from(problem.edges)
    return graph


def path_lengths(graph: nx.DiGraph, kind: str = "undirected") -> np.ndarray:
    """Symmetric distances (nodes, nodes) in edges, nan where there is no path.

    `undirected` is the shortest path. `directed` is the longest path from premise
    to conclusion, so two nodes of which neither leads to the other have none.
    """
    if kind == "undirected":
        matrix = nx.floyd_warshall_numpy(graph.to_undirected(), weight=None)
    else:
        weighted = nx.DiGraph(graph)
        nx.set_edge_attributes(weighted, -1, "weight")
        negated = nx.floyd_warshall_numpy(weighted)
        matrix = np.abs(np.minimum(negated, negated.T))
    return np.where(np.isfinite(matrix), matrix, np.nan)


def distances(problem: Problem, kind: str = "undirected") -> np.ndarray:
    """The `path_lengths` of a problem's proof."""
    return path_lengths(digraph(problem), kind)


def hyperbolicity(d: np.ndarray) -> float:
    """Gromov's four-point delta over connected quadruples. A tree has 0."""
    delta = 0.0
    for w in range(len(d)):
        product = (d[w, :, None] + d[w] - d) / 2
        through = np.minimum(product[:, :, None], product[None])
        delta = np.nanmax(through - product[:, None], initial=delta)
    return float(delta)


def shapes(problems: list[Problem]) -> pd.DataFrame:
    """Size, branching and hyperbolicity of each graph."""
    rows = []
    for problem in problems:
        graph = digraph(problem)
        fan_in = [degree for _, degree in graph.in_degree if degree]
        rows.append(
            {
                "nodes": len(graph),
                "fan_in": np.mean(fan_in),
                "branching": max(degree for _, degree in graph.degree) > 2,
                "tree": nx.is_forest(graph.to_undirected()),
                "delta": hyperbolicity(distances(problem)),
                "ambiguous": problem.ambiguous / len(problem.edges),
            }
        )
    return pd.DataFrame(rows)


def layout(count: int, edges: list[tuple[int, int]]) -> np.ndarray:
    """Place the nodes of a proof for drawing (nodes, 2), premises at the bottom."""
    graph = nx.Graph()
    for node, depth in enumerate(node_depths(count, edges)):
        graph.add_node(node, subset=depth)
    places = nx.multipartite_layout(graph, align="horizontal")
    return np.array([places[node] for node in range(count)])
