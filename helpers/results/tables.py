"""Result tables and their manifests: `results/<study>/<notebook>/<model>/`.

Each folder is whole by itself, so results from several machines merge by copying.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.analysis.verdicts import verdicts
from helpers.errors import StudyError
from helpers.files import read_record, write_atomically, write_record
from helpers.settings import Claim

MANIFEST = "manifest.json"
EXECUTED = "notebook.ipynb"
ALL_MODELS = "all"  # in place of a model, for a notebook that gathers them
NAMES = {"model": str, "task": str, "detail": str}  # never read as numbers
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
    folder: Path, tables: dict[str, pd.DataFrame], manifest: dict[str, Any]
) -> None:
    """Replace a folder's tables, and then its manifest. Empty tables are left out."""
    files = {
        f"{name}.csv": write_atomically(folder / f"{name}.csv", csv_bytes(table))
        for name, table in tables.items()
        if len(table)
    }
    write_record(folder / MANIFEST, manifest | {"files": files})
    for path in [*folder.glob("*.csv"), folder / EXECUTED]:
        if path.name not in files:
            path.unlink(missing_ok=True)


def add_notebook(folder: Path, notebook: bytes) -> None:
    """Keep the executed notebook that wrote a folder's tables, in their manifest."""
    if not (folder / MANIFEST).exists():
        raise StudyError(
            f"It wrote nothing to {folder}. It must start a Run under the name "
            f"{folder.parent.name!r}, and end with run.finish()."
        )
    manifest = read_record(folder / MANIFEST)
    manifest["files"][EXECUTED] = write_atomically(folder / EXECUTED, notebook)
    write_record(folder / MANIFEST, manifest)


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
            for path in sorted(study.glob(f"*/*/{MANIFEST}")):
                manifest = read_record(path)
                if manifest["model"] and manifest["rehearsal"] == rehearsal:
                    run = manifest["notebook"], manifest["model"]
                    latest[run] = path.parent, manifest
        ordered = sorted(latest.values(), key=lambda run: run[1]["about"]["parameters"])
        self.manifests: dict[Path, dict[str, Any]] = dict(ordered)

        about = {each["model"]: each["about"] for each in self.manifests.values()}
        uses = Counter(model["label"] for model in about.values())
        for manifest in self.manifests.values():
            if uses[manifest["about"]["label"]] > 1:
                manifest["about"]["label"] += f" ({manifest['model']})"
        rows = [{"model": name, **model} for name, model in about.items()]
        self.models = pd.DataFrame(rows)

    def _parts(self, name: str) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        for folder, manifest in self.manifests.items():
            if f"{name}.csv" in manifest["files"]:
                table = pd.read_csv(folder / f"{name}.csv", dtype=NAMES)
                label = manifest["about"]["label"]
                yield manifest, labelled(table, manifest["model"], label)

    def table(self, name: str, notebook: str | None = None) -> pd.DataFrame:
        """Join one table over all models. It is empty if no model has it."""
        # Two notebooks with one source write the same table, which counts once.
        parts = {
            manifest["model"]: table
            for manifest, table in self._parts(name)
            if notebook in (None, manifest["notebook"])
        }
        return pd.concat(parts.values(), ignore_index=True) if parts else pd.DataFrame()

    @cached_property
    def _evidence(self) -> list[tuple[dict[str, Any], pd.DataFrame]]:
        return list(self._parts("evidence"))

    def evidence(self, name: str, claim: Claim) -> pd.DataFrame:
        """Join the evidence of the runs that were made under a rule as it stands."""
        parts = [
            table
            for manifest, table in self._evidence
            if manifest.get("rules", {}).get(name) == claim.digest
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def unable(self) -> list[str]:
        """List the models whose answers to a task were not shown to beat guessing."""
        return [
            manifest["model"]
            for manifest, table in self._evidence
            if (table.low[table.measure == "above_chance"] <= 0).any()
        ]

    def verdicts(self, claims: dict[str, Claim]) -> pd.DataFrame:
        """Judge each claim as planned, and on each model that it does not name.

        The column `unable` lists the models behind a verdict that cannot do the task.
        """
        unable = set(self.unable())
        rows = []
        for name, claim in claims.items():
            named = {model for check in claim.checks for model in check.models}
            reasons = {
                manifest["model"]: manifest["about"]["reasoning"]
                for manifest in self.manifests.values()
                if manifest["notebook"] == claim.notebook
            }
            about = {"claim": name, "notebook": claim.notebook, "text": claim.text}
            found = verdicts(claim, self.evidence(name, claim), reasons)
            for scope, row in found.items():
                models = named if scope == "plan" else {scope}
                row["unable"] = ", ".join(sorted(models & unable))
                rows.append({**about, "scope": scope, **row})
        return pd.DataFrame(rows, columns=VERDICT_COLUMNS)


def labelled(table: pd.DataFrame, model: str, label: str) -> pd.DataFrame:
    """A model's table as figures take it."""
    return table.assign(model=model, label=label)[["model", "label", *table.columns]]
