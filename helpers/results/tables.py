"""Result tables and their manifests: `results/<study>/<notebook>/<model>/`.

Each folder is whole by itself, so results from several machines merge by copying.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

import pandas as pd

from helpers.analysis.verdicts import verdicts
from helpers.errors import StudyError
from helpers.files import write_atomically
from helpers.layout import EXECUTED, MANIFEST, ResultName, result_folders
from helpers.results.corrections import corrections_of
from helpers.results.manifest import Manifest
from helpers.settings import Claim

NAMES = {"model": str, "task": str, "detail": str}  # never read as numbers
# Columns that release 0.1.0 did not write, with the one value that it knew.
ADDED_COLUMNS = {"pools": {"protocol": "matched", "traces": "all"}}
Take = Literal["all", "noted", "sound"]
VERDICT_COLUMNS = [
    "claim",
    "notebook",
    "text",
    "scope",
    "verdict",
    "reason",
    "numbers",
    "lacking",
    "unable",
]


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A table as it is stored, to five significant figures."""
    return table.to_csv(index=False, float_format="%.5g", lineterminator="\n").encode()


def write_results(
    folder: Path, tables: dict[str, pd.DataFrame], manifest: Manifest
) -> None:
    """Replace a folder's tables, and then its manifest. Empty tables are left out."""
    manifest.files = {
        f"{name}.csv": write_atomically(folder / f"{name}.csv", csv_bytes(table))
        for name, table in tables.items()
        if len(table)
    }
    manifest.write(folder)
    for path in [*folder.glob("*.csv"), folder / EXECUTED]:
        if path.name not in manifest.files:
            path.unlink(missing_ok=True)


def add_notebook(folder: Path, notebook: bytes) -> None:
    """Keep the executed notebook that wrote a folder's tables, in their manifest."""
    if not (folder / MANIFEST).exists():
        raise StudyError(
            f"It wrote nothing to {folder}. It must start a Run under the name "
            f"{ResultName.of(folder).notebook!r}, and end with run.finish()."
        )
    manifest = Manifest.read(folder)
    manifest.files[EXECUTED] = write_atomically(folder / EXECUTED, notebook)
    manifest.write(folder)


class Results:
    """The tables of every model in some studies' folders.

    Attributes:
        manifests: By the folder that holds each. Rehearsals are left out unless
            they are asked for.
        models: What each manifest says of its model, smallest first.
    """

    def __init__(self, studies: Iterable[Path], rehearsal: bool = False) -> None:
        latest = {}
        for study in studies:
            for folder in result_folders(study):
                if not (folder / MANIFEST).exists():
                    continue
                manifest = Manifest.read(folder)
                if manifest.model and manifest.rehearsal == rehearsal:
                    latest[manifest.notebook, manifest.model] = folder, manifest
        ordered = sorted(latest.values(), key=lambda run: run[1].subject.parameters)
        self.manifests: dict[Path, Manifest] = dict(ordered)

        about = {each.model: each.subject for each in self.manifests.values()}
        uses = Counter(model.label for model in about.values())
        for manifest in self.manifests.values():
            if uses[manifest.subject.label] > 1:
                manifest.subject.label += f" ({manifest.model})"
        rows = [{"model": name, **model.model_dump()} for name, model in about.items()]
        self.models = pd.DataFrame(rows)

    def _parts(self, name: str, take: Take) -> Iterator[tuple[Manifest, pd.DataFrame]]:
        for folder, manifest in self.manifests.items():
            notes = [missed.note for missed in corrections_of(manifest, name)]
            if (take == "sound" and notes) or (take == "noted" and None in notes):
                continue
            if f"{name}.csv" in manifest.files:
                table = pd.read_csv(folder / f"{name}.csv", dtype=NAMES)
                for column, value in ADDED_COLUMNS.get(name, {}).items():
                    table[column] = table.get(column, value)
                label = ", ".join([manifest.subject.label, *filter(None, notes)])
                yield manifest, labelled(table, str(manifest.model), label)

    def table(
        self, name: str, notebook: str | None = None, take: Take = "all"
    ) -> pd.DataFrame:
        """One table joined over all models. It is empty if no model has it.

        Args:
            name: The table.
            notebook: The notebook that wrote it, if several write one of that name.
            take: `sound` leaves out what was made by a pass or protocol that has since
                been corrected. `noted` keeps what its label can qualify.
        """
        # Two notebooks with one source write the same table, which counts once.
        parts = {
            manifest.model: table
            for manifest, table in self._parts(name, take)
            if notebook in (None, manifest.notebook)
        }
        return pd.concat(parts.values(), ignore_index=True) if parts else pd.DataFrame()

    @cached_property
    def _evidence(self) -> list[tuple[Manifest, pd.DataFrame]]:
        return list(self._parts("evidence", "sound"))

    def evidence(self, name: str, claim: Claim) -> pd.DataFrame:
        """The evidence of the runs that were made under a rule as it stands."""
        parts = [
            table
            for manifest, table in self._evidence
            if manifest.rules.get(name) == claim.digest
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def at_chance(self) -> set[str]:
        """The models whose answers to a task were not shown to beat guessing."""
        return {
            str(manifest.model)
            for manifest, table in self._evidence
            if (table.low[table.measure == "above_chance"] <= 0).any()
        }

    def _why_unmeasured(self, claim: Claim, models: list[str]) -> str:
        """The reasons that some models' runs gave for lacking a claim's measures."""
        reasons = [
            manifest.unmeasured.get(check.measure)
            for manifest in self.manifests.values()
            if manifest.notebook == claim.notebook and manifest.model in models
            for check in claim.checks
        ]
        return "; ".join(filter(None, dict.fromkeys(reasons)))

    def verdicts(self, claims: dict[str, Claim]) -> pd.DataFrame:
        """Judge each claim as planned, and on each model that it does not name.

        The column `unable` lists the models behind a verdict that cannot do the task.
        """
        at_chance = self.at_chance()
        rows = []
        for name, claim in claims.items():
            is_reasoning = {
                str(manifest.model): manifest.subject.reasoning
                for manifest in self.manifests.values()
                if manifest.notebook == claim.notebook
            }
            about = {"claim": name, "notebook": claim.notebook, "text": claim.text}
            found = verdicts(claim, self.evidence(name, claim), is_reasoning)
            for scope, row in found.items():
                models = claim.models if scope == "plan" else [scope]
                row["unable"] = ", ".join(sorted(at_chance.intersection(models)))
                row["reason"] = row["reason"] or self._why_unmeasured(claim, models)
                rows.append({**about, "scope": scope, **row})
        return pd.DataFrame(rows, columns=VERDICT_COLUMNS)


def labelled(table: pd.DataFrame, model: str, label: str) -> pd.DataFrame:
    """A model's table as figures take it."""
    return table.assign(model=model, label=label)[["model", "label", *table.columns]]
