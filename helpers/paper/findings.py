"""Reads the rows that a passage of the paper is about."""

import textwrap
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown, display

from helpers.config import load_config
from helpers.errors import StudyError, unknown
from helpers.layout import Layout
from helpers.paper.cells import NotRun
from helpers.paper.prose import ABSENT, Absent, is_true
from helpers.results.tables import Results
from helpers.settings import Claim, Config


def require_column(table: pd.DataFrame, name: str, column: str) -> None:
    """Stop at a column that a table with rows does not have."""
    if column not in table:
        raise unknown(f"column of the table {name}", column, table.columns)


def picked(table: pd.DataFrame, name: str, rows: str | None) -> pd.DataFrame:
    """The rows of a table that a query picks, or all of them."""
    if not rows or table.empty:
        return table
    try:
        return table.query(rows)
    except pd.errors.UndefinedVariableError as error:
        raise StudyError(
            f"The query {rows!r} of the table {name} fails: {error}. Its columns are "
            f"{', '.join(table.columns)}."
        ) from error


class Tables:
    """Result tables, as the paper reads them."""

    results: Results

    def __init__(self) -> None:
        self._table = cache(lambda *given: self.results.table(*given))

    def pick(
        self,
        name: str,
        models: str | list[str],
        notebook: str | None = None,
        **values: Any,
    ) -> pd.DataFrame | Absent:
        """Pick some models' rows of a table, for the sentences of `paper.qmd`.

        Args:
            name: The table.
            models: One model or several. The rows are in their order.
            notebook: The notebook that wrote the table, if several write it.
            **values: For some columns, the value or the list of values wanted.
                `layer="last"` is each model's last block.

        Returns:
            The rows, numbered from 0, or ABSENT if a model does not have the table.
        """
        models = [models] if isinstance(models, str) else models
        try:
            table = self._table(name, notebook, "sound")
        except NotRun:
            return ABSENT
        if table.empty or not set(models) <= set(table.model):
            return ABSENT
        rows = table.set_index("model").loc[models].reset_index()
        for column, wanted in values.items():
            require_column(rows, name, column)
            if column == "layer" and wanted == "last":
                last = rows.groupby("model").layer.transform("max")
                rows = rows[rows.layer == last]
            else:
                rows = rows[rows[column].isin(np.atleast_1d(wanted))]
        return rows.reset_index(drop=True)


class Findings(Tables):
    """One study's own results. It reads as not run unless the paper shows it."""

    def __init__(self, config: Config, study: str) -> None:
        super().__init__()
        self.config = config
        self.study = study

    def _layout(self) -> Layout:
        own = Layout(self.config.project, self.config.root, self.study)
        if own.name not in [study.name for study in self.config.quoted]:
            raise NotRun
        return own

    @cached_property
    def results(self) -> Results:  # type: ignore[override]
        if not (results := Results([self._layout().results])).manifests:
            raise NotRun
        return results

    @cached_property
    def claims(self) -> dict[str, Claim]:
        """The rules that belong to this study."""
        self._layout()
        claims = load_config([f"study={self.study}"]).verdicts
        return {name: rule for name, rule in claims.items() if rule.study == self.study}

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """The verdict of each of those rules, by its name."""
        table = self.results.verdicts(self.claims)
        return table.query("scope == 'plan'").set_index("claim")

    def outcome(self, claim: str) -> str | Absent:
        """The verdict of one of those rules, or ABSENT if it has not been run."""
        try:
            verdict = self.verdicts.verdict[claim]
        except NotRun:
            return ABSENT
        return ABSENT if verdict == "not run" else verdict

    def read(
        self, name: str, rows: str | None = None, notebook: str | None = None
    ) -> pd.DataFrame:
        """Read a table over the study's models, or the rows that a query picks."""
        if (table := self._table(name, notebook, "sound")).empty:
            raise NotRun
        return picked(table, name, rows)

    def require(self, holds: pd.Series | bool, statement: str) -> None:
        """Stop the render unless a statement holds of each of some rows.

        This is for what is said outside any paragraph, as in the title.
        """
        if not is_true(holds):
            raise StudyError(
                f"The paper says that {statement}, and the tables of {self.study} no "
                "longer agree. Rewrite that passage of paper.qmd."
            )

    def say(self, prose: str) -> None:
        """Show Markdown that code has built, such as a line for each rule."""
        display(Markdown(textwrap.dedent(prose).strip()))
