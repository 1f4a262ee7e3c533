"""What the labelled cells of `notebooks/report/` use to show a table or "not run"."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from IPython.display import Markdown, display

from helpers.paper.markdown import interval, named, number, pipe_table
from helpers.settings import Claim


class NotRun(Exception):
    """No model has the rows that a cell shows."""


@contextmanager
def or_not_run() -> Iterator[None]:
    """Show "Not run" in place of a cell whose rows do not exist."""
    try:
        yield
    except NotRun:
        display(Markdown("*Not run.*"))


def show(table: pd.DataFrame, digits: int = 2, **titles: str) -> None:
    """Show a table as Markdown: all its columns, or those given titles here."""
    if table.empty:
        raise NotRun
    if titles:
        table = table.reindex(columns=list(titles)).rename(columns=titles)
    table = table.copy()
    for column in table.select_dtypes("number"):
        whole = (table[column].dropna() % 1 == 0).all()
        table[column] = [number(x, 0 if whole else digits) for x in table[column]]
    display(Markdown(pipe_table(table)))


def side_by_side(table: pd.DataFrame, key: str, *pairs: str) -> pd.DataFrame:
    """A row for each model and `key`, with both headline probes and their gap.

    Each column in `pairs` is added as the Euclidean value and then the Poincaré one.
    """
    table = table.assign(**{key: table[key].map(named)}).set_index(["label", key])
    curved = table[table.geometry == "poincare"]
    flat = table[table.geometry == "euclidean"].loc[curved.index]
    shown = pd.DataFrame({"Euclidean": flat.spearman, "Poincaré": curved.spearman})
    shown["Tie ceiling"] = curved.tie_ceiling
    shown["Gap"] = interval(curved, "gap")
    for name in pairs:
        first = flat[name].map(number, digits=2)
        second = curved[name].map(number, digits=2)
        shown[named(name, True)] = first + ", " + second
    return shown.rename_axis(["Model", named(key, True)]).reset_index()


def show_rules(claims: dict[str, Claim]) -> None:
    """Show each check of some rules, with its bounds and its models."""
    rows = [
        {
            "claim": name,
            **check.model_dump(),
            "models": ", ".join(check.models),
            "less": ", ".join(check.subtracted) or None,
        }
        for name, claim in claims.items()
        for check in claim.checks
    ]
    show(
        pd.DataFrame(rows),
        3,
        claim="Rule",
        measure="Measure",
        less="Less that of",
        above="Above",
        below="Below",
        models="Models",
    )
