"""Every number, figure and verdict in the paper, or "not run" in its place."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
import pandas as pd
from IPython.display import Markdown

from helpers.analysis.verdicts import MIN_SEEDS
from helpers.config import load_config
from helpers.errors import StudyError
from helpers.paper.cells import NotRun
from helpers.paper.findings import Findings, Tables, picked, require_column
from helpers.paper.markdown import listed, spread, text
from helpers.paper.prose import ABSENT, Absent
from helpers.paper.runs import runs_table
from helpers.project import CALIBRATION
from helpers.results.comparison import OWN, differing_settings
from helpers.results.report import OVERRIDES
from helpers.results.tables import Results, Take
from helpers.settings import Claim, Config

SMALL = 5e9  # parameters, below which a model is not pooled with those of 7B and above
ANSWERS = ["answer", "estimate", "low", "high"]
VERDICTS = ("supported", "against", "inconclusive", "not testable", "not run")
ABOUT = ["model", "label", "parameters", "reasoning", "training"]


def paper_config() -> Config:
    """Compose the settings with the overrides that `study paper` was given."""
    return load_config(json.loads(os.environ.get(OVERRIDES, "[]")))


class Paper(Tables):
    """The results of the studies that the paper shows."""

    def __init__(self, config: Config | None = None) -> None:
        super().__init__()
        self.config = config or paper_config()
        self.results = Results(
            [study.results for study in self.config.shown], self.config.rehearse
        )
        self._studies: dict[str, Findings] = {}
        self.models = self.results.models.reindex(columns=ABOUT)
        self.labels = dict(zip(self.models.model, self.models.label, strict=True))

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Every claim, judged as planned and on each other model."""
        return self.results.verdicts(self.config.verdicts)

    def read(self, name: str, rows: str | None = None) -> pd.DataFrame:
        """Read a table over all models, or the rows that a query picks.

        Raises:
            NotRun: If there is no such row.
        """
        take: Take = "noted" if self.config.asked_studies else "sound"
        table = picked(self._table(name, None, take), name, rows)
        if table.empty:
            raise NotRun
        return table

    def read_lead(self, name: str, rows: str | None = None) -> pd.DataFrame:
        """Read one model's rows: those of `lead_model`, or else of the largest."""
        table = self.read(name, rows)
        models = list(table.model.unique())
        lead = self.config.lead_model
        return table[table.model == (lead if lead in models else models[-1])]

    def study(self, name: str) -> Findings:
        """Open one study by itself, apart from the models of any other."""
        if name not in self._studies:
            self._studies[name] = Findings(self.config, name)
        return self._studies[name]

    @contextmanager
    def findings(self, name: str) -> Iterator[Findings]:
        """Open a passage about one study. It is left out if that is not shown."""
        with suppress(NotRun):
            yield self.study(name)

    def audit(self, name: str) -> pd.DataFrame | Absent:
        """Read what `study audit --csv` wrote to `audits/NAME.csv` in the root."""
        path = self.config.root / "audits" / f"{name}.csv"
        if self.config.asked_studies or not path.exists():
            return ABSENT
        table = pd.read_csv(path, index_col=0)
        if "rescaling" not in table.index or not set(ANSWERS) <= set(table):
            raise StudyError(f"{path} is not an audit of depth by `study audit --csv`.")
        return table

    def calibration(self, name: str) -> pd.DataFrame:
        """Read a table of made-up worlds, which a script in `benchmarks/` wrote."""
        path = CALIBRATION / f"{name}.csv"
        if not path.exists():
            raise NotRun
        return pd.read_csv(path, dtype={"rule": str})

    def span(
        self, table: str, column: str, rows: str, digits: int = 2, models: bool = True
    ) -> Markdown:
        """The range of a column over some rows, for small and larger models apart.

        Without `models`, they are named only to tell two ranges apart.
        """
        found = picked(self._table(table, None, "sound"), table, rows)
        if found.empty:
            return Markdown("not run")
        require_column(found, table, column)
        phrases = []
        small = found.model.isin(self.models.model[self.models.parameters < SMALL])
        models = models or small.nunique() > 1
        for kind, part in ("small", found[small]), ("larger", found[~small]):
            if count := part.model.nunique():
                where = (
                    f"the {count} {kind} models"
                    if count > 1
                    else text(part.label.iloc[0])
                )
                # Models are named unless this range covers them all.
                scope = f" on {where}" if models and count < len(self.models) else ""
                phrases.append(spread(part[column], digits) + scope)
        return Markdown(listed(dict.fromkeys(phrases)))

    def scope(self) -> Markdown:
        """Which models have results, and whether any of them reasons."""
        if self.models.empty:
            return Markdown("No model has been run.")
        names = listed(map(text, self.models.label))
        trained = self.models.label[
            self.models.reasoning | self.models.training.isin(["distilled", "rl"])
        ]
        said = "None of them is reasoning-trained."
        if len(trained):
            said = f"Those with reasoning training are {listed(map(text, trained))}."
        return Markdown(f"The models compared are {names}. {said}")

    def trial(self) -> Markdown | None:
        """Say why nothing can be decided, if every result has too few seeds."""
        settings = [manifest.settings for manifest in self.results.manifests.values()]
        seeds = max((each["probe"]["seeds"] for each in settings), default=MIN_SEEDS)
        if seeds >= MIN_SEEDS:
            return None
        problems = max(each["study"]["problems"] for each in settings)
        tokens = max(each["study"]["max_new_tokens"] for each in settings)
        return Markdown(
            "**This copy shows a demonstration, which cannot decide any claim.** "
            f"Its probes ran with {seeds} seeds, where a verdict needs {MIN_SEEDS}. "
            f"It has at most {problems} problems, which can hide a real signal, and "
            f"its traces stop at {tokens} tokens. The claims are also about particular "
            "reasoning models, for which no other model can stand in. Passages about "
            "the other studies are left out."
        )

    def tally(self) -> Markdown:
        """How the claims about the planned models stand."""
        planned = self.verdicts.query("scope == 'plan'")
        about = [self.config.verdicts[name].about for name in planned.claim]
        sentences = []
        for models, own in planned.groupby(np.array(about), sort=False):
            counts = own.verdict.value_counts()
            parts = [f"“{v}” for {counts[v]}" for v in VERDICTS if v in counts]
            sentences.append(
                f"Of the {len(own)} claims about {text(models)}, "
                f"the verdict is {listed(parts)}."
            )
        return Markdown(" ".join(sentences))

    def differences(self) -> pd.DataFrame:
        """Each setting in which results differ, with each value's models."""
        return differing_settings(self.results.manifests.values())

    def _unlike(self, claim: Claim) -> list[str]:
        """Name the settings that differ between the models that a claim compares."""
        table = differing_settings(
            manifest
            for manifest in self.results.manifests.values()
            if manifest.notebook == claim.notebook and manifest.model in claim.models
        )
        return [name for name in table.setting.unique() if not name.startswith(OWN)]

    def likeness(self) -> Markdown:
        """Say whether all the results share their settings."""
        names = self.differences().setting.unique()
        if shared := [text(name) for name in names if not name.startswith(OWN)]:
            return Markdown(
                f"**The results shown together differ in {listed(shared)}.**"
            )
        return Markdown(
            "Apart from each model's own sampling, they share all settings."
        )

    def _others(self, claim: str) -> str:
        own = self.verdicts[
            (self.verdicts.claim == claim) & (self.verdicts.scope != "plan")
        ]
        labels = own.scope.map(self.labels)
        parts = [
            f"{verdict} ({', '.join(labels[own.verdict == verdict])})"
            for verdict in VERDICTS[:-1]
            if (own.verdict == verdict).any()
        ]
        return "; ".join(parts) or "not run"

    def verdict(self, *claims: str) -> Markdown:
        """A paragraph for each claim: its verdicts, and what would settle it."""
        paragraphs = []
        for name in claims:
            claim = self.config.verdicts[name]
            plan = self.verdicts.set_index(["claim", "scope"]).loc[name, "plan"]
            said = f"> *{text(claim.text)}* On the planned models: **{plan.verdict}**."
            if plan.reason:
                said += f" Reason: {text(plan.reason)}."
            if unlike := self._unlike(claim):
                said += f" Its models differ in {listed(map(text, unlike))}."
            if plan.unable:
                said += f" Not shown to do the task: {text(plan.unable)}."
            if plan.numbers:
                said += f" Deciding number: {text(plan.numbers)}."
            if plan.lacking:
                said += f" It lacks {text(plan.lacking)};"
                said += f" `study run study={claim.study}` would settle it."
            if (others := self._others(name)) != "not run":
                said += f" On other models, each by itself: {text(others)}."
            paragraphs.append(said)
        return Markdown("\n\n".join(paragraphs))

    def runs(self) -> pd.DataFrame:
        """Each model with the settings that it ran at, a row for each set."""
        return runs_table(self.results.manifests.values())
