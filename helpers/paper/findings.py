"""Prose that is specific to one study's tables, and the checks that keep it true."""

import textwrap
from functools import cached_property

import numpy as np
import pandas as pd
from IPython.display import Markdown, display

from helpers.config import load_config
from helpers.errors import StudyError, unknown
from helpers.layout import Layout
from helpers.paper.cells import NotRun
from helpers.results.tables import Results
from helpers.results.verify import require_current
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


class Findings:
    """One study's own results. It reads as not run unless the paper shows it."""

    def __init__(self, config: Config, study: str) -> None:
        self.config = config
        self.study = study

    def _layout(self) -> Layout:
        own = Layout(self.config.project, self.config.root, self.study)
        beside = not self.config.asked_studies and self.study in self.config.beside
        if not (beside or own.name in [study.name for study in self.config.shown]):
            raise NotRun
        return own

    @cached_property
    def results(self) -> Results:
        layout = self._layout()
        require_current(self.config, layout)
        if not (results := Results([layout.results])).manifests:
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

    def read(
        self, name: str, rows: str | None = None, notebook: str | None = None
    ) -> pd.DataFrame:
        """Read a table over the study's models, or the rows that a query picks."""
        if (table := self.results.table(name, notebook, take="sound")).empty:
            raise NotRun
        return picked(table, name, rows)

    def require(self, holds: pd.Series | bool, statement: str) -> None:
        """Stop the render unless there are rows, and a statement holds of each."""
        if not (np.size(holds) and np.all(holds)):
            raise StudyError(
                f"The paper says that {statement}, and the tables of {self.study} no "
                "longer agree. Rewrite that passage of paper.qmd."
            )

    def say(self, prose: str) -> None:
        """Put Markdown in the paper."""
        display(Markdown(textwrap.dedent(prose).strip()))
