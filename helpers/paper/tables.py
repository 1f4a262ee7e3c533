"""The paper's tables: which result table each is cut from, and how."""

from collections.abc import Callable

import pandas as pd

from helpers.analysis.link import MIN_MODELS, across_models
from helpers.figures.style import named
from helpers.paper.markdown import interval, number


def _side_by_side(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """One row for the two headline probes, indexed by the model and some columns."""
    flat, curved = (
        table[table.geometry == name].set_index(["label", *keys])
        for name in ("euclidean", "poincare")
    )
    both = {"Euclidean": flat.spearman, "Poincaré": curved.spearman}
    both |= {"Tie ceiling": curved.tie_ceiling, "Gap": interval(curved, "gap")}
    titles = ["Model", *(named(key).capitalize() for key in keys)]
    return pd.DataFrame(both).loc[curved.index].rename_axis(titles)


def _last(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.layer == table.final]


def _pair(table: pd.DataFrame, name: str) -> list[str]:
    """A score of the Euclidean probe and then of the Poincaré probe."""
    flat, curved = (table[name][table.geometry == g] for g in ("euclidean", "poincare"))
    pairs = zip(flat, curved, strict=True)
    return [f"{number(a, 2)}, {number(b, 2)}" for a, b in pairs]


def _workshop(table: pd.DataFrame) -> pd.DataFrame:
    shown = _side_by_side(last := _last(table), "scoring")
    return shown.assign(Distortion=_pair(last, "distortion")).reset_index()


def _final(table: pd.DataFrame) -> pd.DataFrame:
    last = _last(table).query("representation == 'model'")
    length = table.query("representation == 'length'").groupby(["label", "problems"])
    shown = _side_by_side(last, "problems")
    shown["Length"] = length.spearman.max().rename_axis(shown.index.names)
    return shown.reset_index()


def _errors(table: pd.DataFrame) -> pd.DataFrame:
    last = _last(table).query("representation == 'model'")
    shown = _side_by_side(last, "problems")[[]]
    for name in "distortion", "stress", "converged", "saturated":
        shown[name.capitalize()] = _pair(last, name)
    return shown.reset_index()


def _renamed(table: pd.DataFrame, digits: int = 2, **titles: str) -> pd.DataFrame:
    """Some columns under new titles, whole numbers kept whole."""
    shown = table.reindex(columns=list(titles)).rename(columns=titles)
    for title in shown.select_dtypes("number"):
        whole = (shown[title].dropna() % 1 == 0).all()
        shown[title] = [number(v, 0 if whole else digits) for v in shown[title]]
    return shown


def _traces(table: pd.DataFrame) -> pd.DataFrame:
    # Release 0.1.0 wrote no `unread`, and its grader could credit a wrong reply.
    graded = table.reindex(columns=["unread"]).unread.notna()
    table = table.assign(accuracy=table.accuracy.where(graded))
    return _renamed(
        table.assign(task=table.task.map(named), marker_share=100 * table.marker_share),
        label="Model",
        task="Task",
        problems="Traces",
        accuracy="Right",
        wrong="Wrong",
        unread="Unread",
        truncated="Cut off",
        mean_tokens="Mean tokens",
        marker_share="Markers, %",
        no_marker="With no marker",
    )


def _tasks(table: pd.DataFrame) -> pd.DataFrame:
    return _renamed(
        table.drop_duplicates("task").assign(task=table.task.map(named)),
        task="Task",
        structure="Structure",
        skipped="Left out",
        graphs="Graphs",
        nodes="Mean nodes",
        fan_in="Fan-in",
        branching="Share branching",
        delta="Mean δ",
        ambiguous="Share guessed",
    )


def _graphs(table: pd.DataFrame) -> pd.DataFrame:
    last = _last(table).query("representation == 'model' and target == 'graph'")
    last = last.assign(task=last.task.map(named))
    shown = _side_by_side(last, "task").drop(columns="Gap")
    squared = last[last.geometry == "squared_euclidean"]
    shown.insert(1, "Squared", squared.spearman.to_numpy())
    for name in "within_spearman", "edge_recovery", "depth_order":
        title = named(name).capitalize().removesuffix(" spearman")
        shown[title] = _pair(last, name)
    return shown.reset_index()


def _precisions(table: pd.DataFrame) -> pd.DataFrame:
    curved, shown = (
        table[table.geometry == "poincare"],
        _side_by_side(table, "precision"),
    )
    return shown.assign(**{"State error": curved.state_error.to_numpy()}).reset_index()


def _late_change(table: pd.DataFrame) -> pd.DataFrame:
    shown = table[table.statistic.isin(["norm_mean", "participation_ratio"])]
    return _renamed(
        shown.assign(statistic=shown.statistic.map(named)),
        label="Model",
        level="Over",
        statistic="Statistic",
        all="All tokens",
        ordinary="Ordinary tokens",
        cause="Change is in",
    )


def _within(table: pd.DataFrame) -> pd.DataFrame:
    own = table.query("statistic == 'participation_ratio' and outcome != 'poincare'")
    own = own.rename(columns={"low": "estimate_low", "high": "estimate_high"})
    own = own.assign(rho=interval(own, "estimate"), outcome=own.outcome.map(named))
    return _renamed(
        own, label="Model", protocol="Protocol", outcome="Outcome", rho="Correlation"
    )


def _across(table: pd.DataFrame) -> pd.DataFrame:
    found = across_models(table[table.outcome == "gap"])
    if found.empty:
        return found
    found = found.rename(columns={"low": "spearman_low", "high": "spearman_high"})
    enough = {True: "yes", False: f"no: fewer than {MIN_MODELS}"}
    return _renamed(
        found.assign(
            rho=interval(found, "spearman"),
            statistic=found.statistic.map(named),
            enough=found.enough.map(enough),
        ),
        protocol="Protocol",
        statistic="Statistic",
        rho="Correlation",
        left_out_skill="Left-out skill",
        models="Models",
        enough="Enough to conclude",
    )


def _ablation(table: pd.DataFrame) -> pd.DataFrame:
    return _renamed(
        table.drop_duplicates(["model", "ablation"]),
        label="Model",
        ablation="Ablation",
        components="Held at the mean",
        norm_mean="Mean norm",
        participation_ratio="Participation ratio",
    )


TABLES: dict[str, tuple[Callable[[pd.DataFrame], pd.DataFrame], str]] = {
    "workshop": (_workshop, "workshop_layers"),
    "final": (_final, "layers"),
    "errors": (_errors, "layers"),
    "traces": (_traces, "traces"),
    "tasks": (_tasks, "task_overview"),
    "task_traces": (_traces, "task_traces"),
    "graphs": (_graphs, "task_scores"),
    "precisions": (_precisions, "precisions"),
    "late_change": (_late_change, "late_change"),
    "within": (_within, "link_within"),
    "across": (_across, "link"),
    "ablation": (_ablation, "ablation"),
}
