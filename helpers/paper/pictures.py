"""Pictures of what a probe sees. Each is one call, on arrays."""

import html
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from IPython.display import HTML
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from helpers.analysis.layers import layer_scores
from helpers.errors import StudyError
from helpers.paper.markdown import named
from helpers.paper.plots import GREY, geodesic, scores_and_spread
from helpers.probes.arrays import as_array
from helpers.probes.estimator import Probe
from helpers.probes.geometries import disc_points
from helpers.probes.inputs import checked_inputs, structure_target
from helpers.probes.proofs import node_ranks
from helpers.probes.sweep import embed
from helpers.redaction import printable

COLOURS = plt.get_cmap("viridis")


def plane_and_disc(
    states: ArrayLike,
    target: ArrayLike | Sequence[nx.DiGraph],
    groups: ArrayLike | None = None,
    held_out: bool = True,
    curvature: float = 0.5,
) -> Figure:
    """Where two-dimensional probes put some rows, in the plane and the Poincaré disc.

    Args:
        states: One row for each problem or node (n, hidden).
        target: Depths (n,), or DiGraphs. Nodes are coloured by their height above the
            leaves, and the largest proof that is drawn has its edges as geodesics.
        groups: A label for each row, or each graph.
        held_out: Draw only a third of the rows, which the probes never saw. Training
            rows can look like structure even if the states are noise.
        curvature: That of the disc, for distances with a root mean square of 5.
    """
    array, made = checked_inputs(states, structure_target(target, groups))
    graphs: Any = None if made.graphs is None else target
    depth = made.values
    if graphs:
        depth = np.array([height for g in graphs for _, height in node_ranks(g)])

    figure, panels = plt.subplots(1, 2, figsize=(6.4, 3), layout="constrained")
    for axes, name in zip(panels, ["euclidean", "poincare"], strict=True):
        found = embed(array, made, name, dim=2, curvature=curvature, folds=3)
        is_disc = name == "poincare"
        points = disc_points(found.z, found.curvature) if is_disc else found.z
        rows = found.held_out if held_out else np.arange(len(array))
        faded = 0.25 if graphs else 1
        colours = {"cmap": COLOURS, "vmin": depth.min(), "vmax": depth.max()}
        axes.scatter(*points[rows].T, 9, depth[rows], alpha=faded, lw=0, **colours)
        if made.graphs is not None:
            largest = np.bincount(made.graphs[rows]).argmax()
            own = np.flatnonzero(made.graphs == largest)
            place = dict(zip(graphs[largest], points[own], strict=True))
            for premise, conclusion in graphs[largest].edges:
                ends = np.array([place[premise], place[conclusion]])
                path = geodesic(*ends) if is_disc else ends
                axes.plot(*path.T, color="black", linewidth=0.7)
            axes.scatter(
                *points[own].T, 22, depth[own], zorder=3, ec="black", **colours
            )
        if is_disc:
            axes.add_patch(plt.Circle((0, 0), 1, fill=False, color=GREY))
            axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
        axes.set_aspect("equal", "box" if is_disc else "datalim")
        axes.set_title(f"{named(name)}, {'held-out' if held_out else 'all'} rows")
        axes.set_axis_off()
    scale = plt.cm.ScalarMappable(Normalize(depth.min(), depth.max()), COLOURS)
    figure.colorbar(scale, ax=panels, label="Depth", shrink=0.7)
    plt.close(figure)  # or a notebook would show it twice
    return figure


def coloured_tokens(probe: Probe, states: ArrayLike, tokens: Sequence[str]) -> HTML:
    """A text with each token coloured by the depth that a probe reads from its state.

    Args:
        probe: A probe that was fitted on depths, at the same layer.
        states: The state of each token (tokens, hidden).
        tokens: The text of each token.
    """
    depths = probe.depths(states)
    if len(depths) != len(tokens):
        raise StudyError(f"There are {len(tokens)} tokens and {len(depths)} states.")
    low = probe.anchor_depths_.min()
    high = probe.anchor_depths_.max()

    def span(text: str, depth: float) -> str:
        share = (depth - low) / (high - low)
        ink = "black" if share > 0.55 else "white"
        style = f"background:{to_hex(COLOURS(float(share)))};color:{ink}"
        shown = html.escape(printable(text))
        return f'<span style="{style}" title="depth {depth:.1f}">{shown}</span>'

    legend = "".join(
        span(f" {depth:.3g} ", depth) for depth in np.linspace(low, high, 5)
    )
    text = "".join(map(span, tokens, depths))
    # MathJax leaves `pre` alone, so a model's text is never taken for mathematics.
    return HTML(
        f'<pre style="white-space:pre-wrap">Depth read: {legend}\n\n{text}</pre>'
    )


def scores_by_layer(
    states: ArrayLike,
    depths: ArrayLike,
    layers: Sequence[int] | None = None,
    groups: ArrayLike | None = None,
) -> Figure:
    """The workshop's two held-out scores and the spread of states (layers, n, hidden).

    `layers` numbers the first axis, by default from 0.
    """
    blocks = as_array(states, "states")
    if blocks.ndim != 3 or (layers is not None and len(layers) != len(blocks)):
        raise StudyError(
            f"states has shape {blocks.shape}; expected (layers, n, hidden)."
        )
    numbered = zip(
        range(len(blocks)) if layers is None else layers, blocks, strict=True
    )
    figure = scores_and_spread(layer_scores(numbered, depths, groups).assign(label=""))
    plt.close(figure)
    return figure
