"""`study clean`: what takes up the disk, and what of it nothing needs."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from helpers.config import choices, load_config
from helpers.errors import StudyError, unknown
from helpers.files import read_record
from helpers.jobs.needs import model_jobs
from helpers.jobs.progress import active
from helpers.results.tables import MANIFEST
from helpers.settings import Config
from helpers.study.costs import Planner

MB = 1e6
# What can be deleted, where it is under the root, and what it costs to get back.
KINDS = {
    "traces": ("store/traces/*", "generation, and later runs would reuse them"),
    "states": ("store/states/*", "one pass of the model"),
    "fits": ("store/fits/*", "fitting, with no model"),
    "replaced": ("replaced/*", "a run under the old settings"),
    "rehearsal": ("rehearsal", "a rehearsal"),
}


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _read_by(config: Config) -> Iterator[str]:
    """Name the entries that a study's notebooks will read, whether or not they have."""
    planner = Planner(config)
    for name in config.models:
        for job in model_jobs(config, name):
            stored = planner.stored(name, job.task)
            if stored and (entry := stored.entry(job)):
                yield entry.name


def needed(config: Config) -> set[str]:
    """Name the entries behind any result, and those that any study will read."""
    names = set(_read_by(config))
    for path in config.root.glob(f"results/*/*/*/{MANIFEST}"):
        names.update(read_record(path).get("inputs", {}))
    places = [f"root={config.root}", f"datasets={config.datasets}"]
    for study in choices(config.project, "study"):
        with suppress(StudyError):  # a study that cannot be read has stored nothing
            names.update(_read_by(load_config([*places, f"study={study}"])))
    return names


def clean(config: Config, delete: list[str]) -> str:
    """Report the disk in use, and delete what nothing needs of the kinds named."""
    for kind in delete:
        if kind not in KINDS:
            raise unknown("kind to delete", kind, KINDS)
    if delete and active(config):
        raise StudyError("A run is using this root, so nothing was deleted.")
    keep = needed(config)
    rows = []
    for kind, (pattern, price) in KINDS.items():
        sizes = {folder: _size(folder) for folder in config.root.glob(f"{pattern}/")}
        spare = [folder for folder in sizes if f"{kind}/{folder.name}" not in keep]
        if kind in delete:
            for folder in spare:
                for receipt in folder.glob("[0-9]*.json"):  # a shard counts by these
                    receipt.unlink()
                shutil.rmtree(folder)
        rows.append(
            {
                "kind": kind,
                "MB": sum(sizes.values()) / MB,
                "unneeded MB": sum(sizes[folder] for folder in spare) / MB,
                "unneeded folders": len(spare),
                "deleted": "yes" if kind in delete else "no",
                "getting it back takes": price,
            }
        )
    lines = [
        pd.DataFrame(rows).to_string(index=False, float_format="{:,.1f}".format),
        f"{config.root} now takes {_size(config.root) / MB:,.1f} MB.",
    ]
    if not delete:
        lines.append(
            "Nothing was deleted. --delete KIND deletes the unneeded of a kind."
        )
    return "\n".join(lines)
