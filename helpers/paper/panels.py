"""Rows of panels that share a figure, for the paper's figures with several parts.

As in `helpers.paper.plots`, `X_low` and `X_high` bound each estimate `X`.
"""

import textwrap
from collections.abc import Iterator

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from helpers.paper.plots import GREY, WIDTH, looks_of, plain


def parts(*heights: float) -> list[SubFigure]:
    """Start a figure with a part of each height, in inches, one under another."""
    figure = plt.figure(figsize=(WIDTH + 1, sum(heights)), layout="constrained")
    grid = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)
    return list(grid.flat)


def _series(
    part: SubFigure, table: pd.DataFrame, by: str, panels: str, share_x: bool
) -> Iterator[tuple[Axes, int, pd.DataFrame, dict]]:
    """Give each panel's series in turn with its place and looks, then add a legend."""
    table = table.assign(**{by: table[by].map(plain)})
    names = list(table[by].unique())
    colours, markers = looks_of(table[by])
    groups = table.groupby(panels, sort=False)
    grid = part.subplots(1, len(groups), sharex=share_x, sharey=True, squeeze=False)
    for axes, (title, own) in zip(grid.flat, groups, strict=True):
        axes.set_title(textwrap.fill(plain(title), 80 // len(groups)))
        for place, name in enumerate(names):
            looks = {"color": colours[place], "marker": markers[place], "label": name}
            yield axes, place, own[own[by] == name], looks
        sns.despine(ax=axes)
    legend = grid[0, 0].get_legend_handles_labels()
    part.legend(*legend, loc="outside lower center", ncols=6, frameon=False)


def line_panels(
    part: SubFigure, table: pd.DataFrame, x: str, y: str, by: str, panels: str
) -> list[Axes]:
    """Draw y against x. Hollow markers and dashes let one line show through another."""
    for axes, place, own, looks in _series(part, table, by, panels, share_x=False):
        dashes = ["-", "--", ":"][place % 3]
        axes.plot(own[x], own[y], ls=dashes, lw=1, ms=4, fillstyle="none", **looks)
        ends = own[f"{y}_low"], own[f"{y}_high"]
        axes.fill_between(own[x], *ends, color=looks["color"], alpha=0.15, linewidth=0)
    return part.get_axes()


def dot_panels(
    part: SubFigure,
    table: pd.DataFrame,
    x: str,
    rows: str,
    by: str,
    panels: str,
    share_x: bool = True,
) -> list[Axes]:
    """Draw x with its interval on a line for each value of `rows`."""
    lines = {name: line for line, name in enumerate(table[rows].unique())}
    middle = (table[by].nunique() - 1) / 2
    for axes, place, own, looks in _series(part, table, by, panels, share_x):
        heights = own[rows].map(lines) + 0.24 * (place - middle)
        axes.plot(own[x], heights, linestyle="", markersize=3, **looks)
        low, high = own[f"{x}_low"], own[f"{x}_high"]
        axes.hlines(heights, low, high, colors=looks["color"], linewidth=1)
        axes.grid(True, axis="y", color=GREY, alpha=0.2, linewidth=0.5)
    first = part.get_axes()[0]
    first.set_yticks(range(len(lines)), [plain(name) for name in lines])
    first.set_ylim(len(lines) - 0.5, -0.5)
    return part.get_axes()
