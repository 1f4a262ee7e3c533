"""Every number, figure and verdict in the paper, or "not run" in its place."""

import json
import os
from functools import cache

import pandas as pd
from IPython.display import Image, Markdown

from helpers.config import load_config
from helpers.figures import FIGURES, draw
from helpers.figures.style import WIDTH
from helpers.paper.markdown import listed, number, pipe_table, text
from helpers.paper.pages import export_notebooks
from helpers.paper.tables import TABLES
from helpers.results import PUBLISHED, Results
from helpers.settings import Check, Config

OVERRIDES = "STUDY_PAPER"  # the variable through which `study paper` passes its own
SMALL = 1e9  # parameters
VERDICTS = ("supported", "against", "inconclusive", "not run")


def studies(config: Config) -> list[str]:
    """Those that the paper draws on."""
    return [config.study.name] if config.names_study else list(PUBLISHED)


def _bound(check: Check) -> str:
    ends = [
        f"{word} {x:g}"
        for word, x in (("above", check.above), ("below", check.below))
        if x is not None
    ]
    return " and ".join(ends)


def _problems_used(manifest: dict) -> int:
    """How many problems of the main task a notebook probed."""
    study = manifest["settings"]["study"]
    available = manifest["inputs"][manifest["tasks"][study["task"]]]["spec"]["read"]
    return manifest.get("used", {}).get(
        study["task"], min(study["problems"], available)
    )


class Paper:
    """The results of some studies, as Markdown and images."""

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or load_config(json.loads(os.environ.get(OVERRIDES, "[]")))
        folders = [self.config.results.with_name(name) for name in studies(self.config)]
        self.results = Results(folders)
        self.read = cache(self.results.table)
        self.models = self.results.models.reindex(
            columns=[
                "model",
                "label",
                "parameters",
                "reasoning",
                "training",
                "base",
                "precision",
                "blocks",
            ]
        )
        self.labels = dict(zip(self.models.model, self.models.label, strict=True))
        self.verdicts = self.results.verdicts(self.config.verdicts)

    def figure(self, name: str) -> Image | Markdown:
        """One of `helpers.figures.FIGURES`."""
        plate = draw(name, self.read(FIGURES[name][1]))
        return Image(plate.png(200), width=WIDTH * 96) if plate else NOT_RUN

    def table(self, name: str) -> Markdown:
        """One of `helpers.paper.tables.TABLES`."""
        cut, source = TABLES[name]
        return _shown(cut(table) if len(table := self.read(source)) else table)

    def span(
        self, table: str, column: str, rows: str, digits: int = 2, models: bool = True
    ) -> Markdown:
        """The range of a column over some rows, for small and larger models apart."""
        found, phrases = self.read(table), []
        found = (
            found.query(rows) if len(found) else pd.DataFrame(columns=["model", column])
        )
        small = found.model.isin(self.models.model[self.models.parameters < SMALL])
        for kind, part in ("small", found[small]), ("larger", found[~small]):
            if count := part.model.nunique():
                ends = dict.fromkeys(
                    number(x, digits) for x in part[column].agg(["min", "max"])
                )
                where = (
                    f"the {count} {kind} models"
                    if count > 1
                    else text(part.label.iloc[0])
                )
                # Models are named unless this range covers them all.
                scope = f" on {where}" if models and count < len(self.models) else ""
                phrases.append(" to ".join(ends) + scope)
        return Markdown(listed(dict.fromkeys(phrases)) if phrases else "not run")

    def scope(self) -> Markdown:
        """Which models have results, and whether any of them reasons."""
        if self.models.empty:
            return Markdown("No model has been run.")
        names = listed(map(text, self.models.label))
        trained = self.models.label[
            self.models.reasoning | self.models.training.isin(["distilled", "rl"])
        ]
        said = "None of them is reasoning-trained, so they test only the method."
        if len(trained):
            said = f"Those with reasoning training are {listed(map(text, trained))}."
        return Markdown(f"The results here are from {names}. {said}")

    def tally(self) -> Markdown:
        """How the claims about the planned models stand."""
        counts = self.verdicts.query("scope == 'plan'").verdict.value_counts()
        parts = [f"“{v}” for {counts[v]}" for v in VERDICTS if v in counts]
        return Markdown(
            f"Of the {counts.sum()} claims about models of 7B to 70B, "
            f"the verdict is {listed(parts)}."
        )

    def _others(self, claim: str) -> str:
        own = self.verdicts[
            (self.verdicts.claim == claim) & (self.verdicts.scope != "plan")
        ]
        labels = own.scope.map(self.labels)
        parts = [
            f"{verdict} ({', '.join(labels[own.verdict == verdict])})"
            for verdict in VERDICTS[:3]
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
            if plan.numbers:
                said += f" Deciding number: {text(plan.numbers)}."
            if plan.lacking:
                said += f" It lacks {text(plan.lacking)};"
                said += f" `study run study={claim.study}` would settle it."
            if (others := self._others(name)) != "not run":
                said += f" On other models, each by itself: {text(others)}."
            paragraphs.append(said)
        return Markdown("\n\n".join(paragraphs))

    def claims(self) -> Markdown:
        """Every claim with its verdict."""
        rows = []
        for row in self.verdicts.query("scope == 'plan'").itertuples():
            own = self.verdicts[
                (self.verdicts.claim == row.claim) & (self.verdicts.scope != "plan")
            ]
            counts = own.verdict.value_counts()
            others = ", ".join(f"{counts[v]} {v}" for v in VERDICTS[:3] if v in counts)
            command = f"study run study={self.config.verdicts[row.claim].study}"
            rows.append(
                (
                    row.text,
                    row.verdict,
                    command if row.lacking else None,
                    others or "not run",
                )
            )
        return _shown(
            pd.DataFrame(
                rows, columns=["Claim", "At 7B to 70B", "To settle it", "Other models"]
            )
        )

    def rules(self) -> Markdown:
        """The bounds behind the verdicts."""
        rows = [
            (name, check.measure, _bound(check), ", ".join(check.models))
            for name, claim in self.config.verdicts.items()
            for check in claim.checks
        ]
        return _shown(
            pd.DataFrame(rows, columns=["Claim", "Measure", "Must be", "Models"])
        )

    def evidence(self) -> Markdown:
        """The deciding number of each verdict outside the plan."""
        own = self.verdicts.query("scope != 'plan' and verdict != 'not run'")
        numbers = [
            n.replace(f" of {m} is", " is")
            for n, m in zip(own.numbers, own.scope, strict=True)
        ]
        shown = {
            "Claim": own.claim,
            "Model": own.scope.map(self.labels),
            "Verdict": own.verdict,
        }
        return _shown(pd.DataFrame(shown | {"Deciding number": numbers}))

    def runs(self) -> Markdown:
        """Each model with the sizes that it ran at."""
        rows = {}
        for manifest in self.results.manifests.values():
            about, probe, study = (
                manifest["about"],
                *(manifest["settings"][k] for k in ("probe", "study")),
            )
            if study["task"] not in manifest["tasks"]:
                continue
            row = {
                "Model": about["label"],
                "Training": about["training"],
                "Weights": about["precision"],
            }
            row |= {
                "Study": study["name"],
                "Task": study["task"],
                "Problems": _problems_used(manifest),
            }
            row |= {
                "Token limit": min(
                    study["max_new_tokens"],
                    manifest["settings"]["model"]["sampling"]["max_new_tokens"],
                ),
                "Pool": study["pool"],
            }
            row |= {"d, c": f"{probe['dim']}, {probe['curvature']:g}"}
            row |= {"Seeds, folds": f"{probe['seeds']}, {probe['folds']}"}
            rows[str(row)] = row
        return _shown(pd.DataFrame(rows.values()))

    def notebooks(self) -> Markdown:
        """Links to the executed notebooks, written as pages beside the paper."""
        lines = []
        for notebook, pages in export_notebooks(self.config, self.results).items():
            links = ", ".join(
                f"[{text(label)}]({page})" for label, page in pages.items()
            )
            lines.append(f"- {text(notebook)}: {links}")
        return Markdown("\n".join(lines) or "No executed notebook is here.")


NOT_RUN = Markdown("*Not run.*")


def _shown(table: pd.DataFrame) -> Markdown:
    return Markdown(pipe_table(table)) if len(table) else NOT_RUN
