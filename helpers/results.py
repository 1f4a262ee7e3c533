"""Result tables and their manifests: `results/<study>/<notebook>/<model>/`.

Each folder is whole by itself, so results from several machines merge by copying.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.analysis.verdicts import verdicts
from helpers.files import read_record, write_atomically, write_record
from helpers.settings import Claim

MANIFEST = "manifest.json"
EXECUTED = "notebook.ipynb"
RELEASE = "6_release"
PUBLISHED = ("small", "workshop", "minimum", "full")  # a later study takes precedence
NAMES = {"model": str, "task": str, "detail": str}  # never read as numbers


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
                if (
                    manifest["notebook"] != RELEASE
                    and manifest["rehearsal"] == rehearsal
                ):
                    latest[manifest["notebook"], manifest["model"]] = (
                        path.parent,
                        manifest,
                    )
        ordered = sorted(latest.values(), key=lambda run: run[1]["about"]["parameters"])
        self.manifests: dict[Path, dict[str, Any]] = dict(ordered)
        about = {m["model"]: m["about"] for m in self.manifests.values()}
        uses = Counter(model["label"] for model in about.values())
        for manifest in self.manifests.values():
            if uses[manifest["about"]["label"]] > 1:
                manifest["about"]["label"] += f" ({manifest['model']})"
        self.models = pd.DataFrame([{"model": k} | v for k, v in about.items()])

    def table(self, name: str) -> pd.DataFrame:
        """One table over all models, with `model` and `label`. Empty if not run."""
        parts = {}
        for folder, manifest in self.manifests.items():
            if f"{name}.csv" in manifest["files"]:
                model, label = manifest["model"], manifest["about"]["label"]
                table = pd.read_csv(folder / f"{name}.csv", dtype=NAMES)
                # Notebooks 1 and 7 write the same tables; each has its own evidence.
                key = folder if name == "evidence" else model
                if name == "evidence":
                    table["notebook"] = manifest["notebook"]
                parts[key] = labelled(table, model, label)
        return pd.concat(parts.values(), ignore_index=True) if parts else pd.DataFrame()

    def verdicts(self, claims: dict[str, Claim]) -> pd.DataFrame:
        """As planned, and for each model that no rule names."""
        named = {m for c in claims.values() for check in c.checks for m in check.models}
        about = {m["model"]: m["about"]["reasoning"] for m in self.manifests.values()}
        others = {
            model: reasons for model, reasons in about.items() if model not in named
        }
        return verdicts(claims, self.table("evidence"), others)


def labelled(table: pd.DataFrame, model: str, label: str) -> pd.DataFrame:
    """A model's table as figures take it."""
    return table.assign(model=model, label=label)[["model", "label", *table.columns]]
