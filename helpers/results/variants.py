"""Keeps a run with other settings from replacing a study's results."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from helpers.files import Damaged, digest, read_record
from helpers.results import provenance
from helpers.results.tables import MANIFEST
from helpers.settings import Config

# These choose what runs, what it costs or what is shown. They change no table.
NOT_A_TRIAL = re.compile(
    r"(study|study\.skip|study\.activations|study\.notebooks.*|rehearse|rate|budget"
    r"|costs\..*|published|beside|lead_model)="
)
NAME_LENGTH = 40


def _trial(overrides: list[str]) -> list[str]:
    return sorted(each for each in overrides if not NOT_A_TRIAL.match(each))


def _name(trial: list[str]) -> str:
    """Name a variant after its overrides and their hash, as in problems-500-1a2b."""
    words = [re.sub(r"^[^=]*\.", "", override) for override in trial]
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", " ".join(words)).strip("-.")
    return f"{name[:NAME_LENGTH]}-{digest(trial)[:4]}"


def _clashes(config: Config) -> Iterator[str]:
    """Name each setting in which this run's overrides differ from a result's."""
    trial = _trial(provenance.overrides(config))
    for notebook, model in config.pairings if trial else []:
        with suppress(FileNotFoundError, Damaged):
            manifest = read_record(config.results / notebook / model / MANIFEST)
            if _trial(manifest["overrides"]) != trial:
                yield from provenance.changed_settings(manifest, config)


def with_variant(config: Config) -> tuple[Config, str]:
    """Turn a run into a variant if its overrides would replace results.

    Returns:
        The settings to run with, and what to tell the user if they changed.
    """
    if config.variant:
        return config, ""
    changed = dict.fromkeys(_clashes(config))
    if not changed:
        return config, ""
    name = _name(_trial(provenance.overrides(config)))
    notice = (
        f"The results of {config.name} have other values of {', '.join(changed)}, so "
        f"these are kept apart as variant={name}. Pass that to `study paper` to see "
        "them, or run with variant=main to replace the study's own."
    )
    return as_variant(config, name), notice


def as_variant(config: Config, name: str) -> Config:
    """Give the same settings, with the results kept under a name."""
    overrides = [*config.overrides, f"variant={name}"]
    return config.model_copy(update={"variant": name, "overrides": overrides})


def replaced(config: Config) -> set[Path]:
    """List the copies that were made of this study's tables before they changed."""
    return set(config.root.glob(f"replaced/{config.name}/*/*/*/"))


def keep_replaced(config: Config, folder: Path, tables: dict[str, bytes]) -> None:
    """Copy a folder of results to `replaced/` if these tables would change it."""
    old = {path.stem: path.read_bytes() for path in folder.glob("*.csv")}
    if old.items() <= tables.items():
        return
    name = digest({key: data.hex() for key, data in old.items()})[:12]
    copy = config.root.joinpath("replaced", *folder.parts[-3:], name)
    shutil.copytree(folder, copy, dirs_exist_ok=True)
