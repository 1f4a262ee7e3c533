"""Seaborn figures of tables in which `X_low` and `X_high` bound each estimate `X`."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from helpers.paper.markdown import named

WIDTH = 6.0  # inches, without the legend
ACROSS = 4  # panels
GREY = "#888888"
MARKERS = "DvPX*hd<>"
# A geometry looks the same in every figure. The colours are Okabe and Ito's.
LOOKS = {
    "Poincaré": ("#0072B2", "o"),
    "Euclidean": ("#E69F00", "s"),
    "squared Euclidean": ("#009E73", "^"),
    "ridge regression": ("#009E73", "X"),
    "predicted": ("#000000", "."),
    "tie ceiling": ("#CCCCCC", "."),
}
COLOURS = ["#000000", "#D55E00", "#56B4E9", "#CC79A7", GREY, "#8C510A", "#762A83"]
# Of the three rows that `_with_ends` gives, the median is the estimate.
INTERVAL = {"estimator": "median", "errorbar": ("pi", 100)}

sns.set_theme("paper", "ticks", font_scale=0.85, rc={"figure.dpi": 120})


def plain(value: object) -> str:
    """Make a name readable, and keep matplotlib from taking it for mathematics."""
    return named(value).replace("$", r"\$")


def name_model(table: pd.DataFrame) -> None:
    """Title the current figure with the one model that a table is about."""
    plt.gcf().suptitle(plain(table.label.iloc[0]), y=1.02, va="bottom", size=9)


def _with_ends(table: pd.DataFrame, value: str, names: list[str]) -> pd.DataFrame:
    """Repeat each row for both ends of its interval, and make its names readable."""
    table = table.assign(**{name: table[name].map(plain) for name in names})
    ends = [end for end in (f"{value}_low", f"{value}_high") if end in table]
    copies = [table.assign(**{value: table[end]}) for end in ends]
    return pd.concat([table, *copies], ignore_index=True)


def looks_of(series: pd.Series) -> tuple[list[str], list[str]]:
    """A colour and a marker for each series, so that colour alone decides nothing."""
    names = list(series.unique())
    others = [name for name in names if name not in LOOKS]
    looks = dict(LOOKS)
    for index, name in enumerate(others):
        marker = MARKERS[index % len(MARKERS)]
        looks[name] = COLOURS[index % len(COLOURS)], marker
    return [looks[name][0] for name in names], [looks[name][1] for name in names]


def _panels(table: pd.DataFrame, panels: str, height: float) -> dict[str, Any]:
    across = min(ACROSS, table[panels].nunique())
    aspect = WIDTH / max(across, 1.5) / height
    return {"col": panels, "col_wrap": across, "height": height, "aspect": aspect}


def _finished(grid: sns.FacetGrid, x: str, y: str) -> sns.FacetGrid:
    grid.set_axis_labels(named(x, True), named(y, True))
    for name, axes in grid.axes_dict.items():
        axes.set_title(textwrap.fill(name, 72 // min(ACROSS, len(grid.axes_dict))))
    if grid.legend:
        grid.legend.set_title(None)
    return grid.tight_layout()


def curves(
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str,
    panels: str = "label",
    share_y: bool = True,
    **options: Any,
) -> sns.FacetGrid:
    """Draw y against x with its interval, in a line for each value of `by`."""
    table = _with_ends(table.astype({x: float}), y, [by, panels])
    colours, markers = looks_of(table[by])
    grid = sns.relplot(
        table,
        x=x,
        y=y,
        hue=by,
        style=by,
        kind="line",
        palette=colours,
        markers=markers,
        markersize=3.5,
        fillstyle="none",  # hollow markers and dashes let one line show through another
        markeredgecolor="auto",
        **INTERVAL,
        **_panels(table, panels, 2.0),
        facet_kws={"sharex": False, "sharey": share_y},
        **options,
    )
    for axes in grid.axes.flat:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    if y == "gap":
        grid.refline(y=0, color=GREY, linewidth=0.6, linestyle="-")
    return _finished(grid, x, y)


def dots(
    table: pd.DataFrame, x: str, rows: str, by: str = "geometry", panels: str = "label"
) -> sns.FacetGrid:
    """Draw x with its interval on a line for each value of `rows`."""
    table = _with_ends(table, x, [rows, by, panels])
    colours, markers = looks_of(table[by])
    grid = sns.catplot(
        table,
        x=x,
        y=rows,
        hue=by,
        kind="point",
        palette=colours,
        markers=markers,
        markersize=3,
        linestyle="none",
        err_kws={"linewidth": 1},
        dodge=0.35 if len(colours) > 1 else False,
        legend=len(colours) > 1,
        **INTERVAL,
        **_panels(table, panels, 1.0 + 0.2 * table[rows].nunique()),
    )
    grid.axes[0].xaxis.set_major_locator(MaxNLocator(3))
    if x == "gap":
        grid.refline(x=0, color=GREY, linewidth=0.6, linestyle="-")
    return _finished(grid, x, "")


def scores_and_spread(table: pd.DataFrame, panels: str = "label") -> Figure:
    """Draw each `geometry`'s `spearman` by `layer`, over the `spread` of the states.

    A column `predicted` is drawn too, as the frozen curve's Euclidean score.
    """
    count = table[panels].nunique()
    figure, grid = plt.subplots(
        2,
        count,
        figsize=(min(WIDTH + 1, 1.5 + 2.6 * count), 3.3),
        sharex="col",
        sharey="row",
        squeeze=False,
        height_ratios=[2, 1],
        layout="constrained",
    )
    groups = table.groupby(panels, sort=False)
    for (title, own), (top, bottom) in zip(groups, grid.T, strict=True):
        for name, rows in own.groupby("geometry", sort=False):
            colour, marker = LOOKS[named(name)]
            looks = {"marker": marker, "c": colour, "ms": 4, "fillstyle": "none"}
            top.plot(rows.layer, rows.spearman, linewidth=1, **looks)
            top.lines[-1].set_label(named(name))
            ends = rows.spearman_low, rows.spearman_high
            top.fill_between(rows.layer, *ends, color=colour, alpha=0.2, linewidth=0)
        layers = own.drop_duplicates("layer")
        label = "Euclidean, as predicted"
        top.plot(layers.layer, layers.predicted, "k:", linewidth=1, label=label)
        top.set_title(textwrap.fill(plain(title), 72 // count))
        bottom.plot(layers.layer, layers.spread, "k.-")
        bottom.set(yscale="log", xlabel="Block")
        bottom.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    grid[0, 0].set_ylabel("Held-out Spearman")
    grid[1, 0].set_ylabel("Spread")
    grid[1, 0].yaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=9))
    grid[1, 0].yaxis.set_major_formatter("{x:g}")
    grid[1, 0].minorticks_off()
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    sns.despine(figure)
    return figure


def seeds(table: pd.DataFrame, rows: str, panels: str) -> None:
    """Draw each row's `estimate`, `low` and `high`, grouped on a line by `rows`."""
    groups = list(table[rows].unique())
    colours, markers = looks_of(table[rows])
    _, grid = plt.subplots(
        1,
        table[panels].nunique(),
        figsize=(WIDTH + 1, 0.9 + 0.3 * len(groups)),
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for axes, (title, own) in zip(
        grid.flat, table.groupby(panels, sort=False), strict=True
    ):
        for line, group in enumerate(groups):
            points = own[own[rows] == group]
            offsets = pd.RangeIndex(len(points)) - (len(points) - 1) / 2
            heights = line + 0.22 * offsets
            axes.hlines(heights, points.low, points.high, colours[line], linewidth=1)
            axes.plot(points.estimate, heights, markers[line], c=colours[line], ms=3)
        axes.set_title(textwrap.fill(plain(title), 26))
        axes.xaxis.set_major_locator(MaxNLocator(4))
    grid[0, 0].set_yticks(range(len(groups)), [plain(group) for group in groups])
    grid[0, 0].set_ylim(len(groups) - 0.5, -0.5)
    sns.despine()


def beside_baselines(table: pd.DataFrame, panels: str = "label") -> sns.FacetGrid:
    """Draw a model's layers, and each baseline at the best of its fits."""
    model = table[table.representation == "model"]
    others = table[table.representation != "model"]
    keys = [panels, "representation", "layer"]
    others = others.assign(spearman=others.filter(["spearman", "ridge"]).max(axis=1))
    best = others.groupby(keys, dropna=False, sort=False).spearman.max().reset_index()
    ceiling = model.groupby(panels, as_index=False).tie_ceiling.mean()
    ceiling = ceiling.rename(columns={"tie_ceiling": "spearman"})
    best = pd.concat([best, ceiling.assign(representation="tie ceiling")])

    # What has no layer is a level line from the first layer to the last.
    span = model.groupby(panels).layer.agg(["min", "max"]).stack().rename("layer")
    level = best[best.layer.isna()].drop(columns="layer")
    level = level.merge(span.reset_index(panels), on=panels)
    model = model.assign(representation=model.geometry)
    if "ridge" in model and model.ridge.notna().any():
        ridge = model.groupby([panels, "layer"], as_index=False).ridge.first()
        ridge = ridge.rename(columns={"ridge": "spearman"}).dropna()
        model = pd.concat([model, ridge.assign(representation="ridge regression")])
    shown = pd.concat([model, best[best.layer.notna()], level])
    return curves(shown, "layer", "spearman", "representation", panels)


def geodesic(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Points (points, 2) along the shortest path between two points of the unit disc.

    A Möbius map takes the start to the centre, from where that path is straight.
    """
    a = complex(*start)
    b = complex(*end)
    line = np.linspace(0, 1, 50) * (b - a) / (1 - a.conjugate() * b)
    path = (line + a) / (1 + a.conjugate() * line)
    return np.column_stack([path.real, path.imag])


def embeddings(table: pd.DataFrame) -> sns.FacetGrid:
    """Draw points (`x`, `y`, `depth`) in each `space`, with any `premises` joined."""
    grid = sns.relplot(
        table,
        x="x",
        y="y",
        hue="depth",
        col="space",
        palette="viridis",
        height=2.2,
        zorder=2,
        facet_kws={"sharex": False, "sharey": False},
    )
    for space, axes in grid.axes_dict.items():
        own = table[table.space == space]
        places = own[["x", "y"]].to_numpy()
        for node, premises in enumerate(own.get("premises", pd.Series()).fillna("")):
            axes.annotate(
                node, places[node], (3, 3), textcoords="offset points", size=6
            )
            for name in premises.split():
                edge = places[[int(name.removeprefix("n")), node]]
                edge = geodesic(*edge) if space == "poincare" else edge
                axes.plot(*edge.T, color=GREY, linewidth=0.7, zorder=1)
        if space == "poincare":
            axes.add_patch(plt.Circle((0, 0), 1, fill=False, color=GREY))
            axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect="equal")
        axes.set_title(named(space))
        axes.set_axis_off()
    return grid


def heatmaps(tables: dict[str, pd.DataFrame], height: float = 2.0) -> None:
    """Draw titled tables side by side, each on a scale that is white at zero."""
    _, panels = plt.subplots(
        1, len(tables), figsize=(WIDTH + 1, height), squeeze=False, layout="constrained"
    )
    for axes, (title, cells) in zip(panels.flat, tables.items(), strict=True):
        limit = cells.abs().fillna(0).max(axis=None) or 1
        sns.heatmap(
            cells.rename(named), vmin=-limit, vmax=limit, cmap="RdBu_r", ax=axes
        )
        axes.set(title=title, xlabel="Block", ylabel="")
        axes.tick_params(axis="y", rotation=0)
