"""Prose that is specific to one study's tables, and the checks that keep it true."""

import textwrap
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import Markdown, display

from helpers.config import load_config
from helpers.errors import StudyError
from helpers.paper.cells import NotRun
from helpers.results.tables import Results
from helpers.results.verify import require_current
from helpers.settings import Claim, Config


class Findings:
    """One study's own results. It reads as not run unless the paper shows it."""

    def __init__(self, config: Config, study: str) -> None:
        self.config = config
        self.study = study

    def _folder(self) -> Path:
        folder = self.config.root / "results" / self.study
        beside = not self.config.asked_studies and self.study in self.config.beside
        if not (beside or folder in self.config.shown):
            raise NotRun
        return folder

    @cached_property
    def results(self) -> Results:
        folder = self._folder()
        require_current(self.config, folder)
        if not (results := Results([folder])).manifests:
            raise NotRun
        return results

    @cached_property
    def claims(self) -> dict[str, Claim]:
        """The rules that belong to this study."""
        self._folder()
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
        if (table := self.results.table(name, notebook)).empty:
            raise NotRun
        return table.query(rows) if rows else table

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
