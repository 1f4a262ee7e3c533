"""Keeps a run with other settings from replacing a study's results."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from helpers.config.overrides import is_path, recorded, trial
from helpers.files import Damaged, digest
from helpers.layout import Layout, ResultName
from helpers.results.currency import Currency, local_overrides
from helpers.results.manifest import Manifest
from helpers.settings import Config

NAME_LENGTH = 40


def _name(shown: list[str], hashed: list[str]) -> str:
    """Name a variant after its overrides and their hash, as in problems-500-1a2b."""
    words = [re.sub(r"^[^=]*\.", "", override) for override in shown]
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", " ".join(words)).strip("-.")
    return f"{name[:NAME_LENGTH]}-{digest(hashed)[:4]}"


def _clashes(config: Config) -> Iterator[str]:
    """Each setting in which this run's overrides differ from those of a result."""
    own = trial(recorded(config.overrides))
    currency = Currency(config)
    for notebook, model in config.pairings if own else []:
        folder = config.layout.result(notebook, model)
        with suppress(FileNotFoundError, Damaged):
            manifest = Manifest.read(folder)
            theirs = trial(local_overrides(config.layout, folder, manifest))
            if theirs == own:
                continue
            if changed := manifest.changed_settings(config):
                yield from changed
            elif any(map(is_path, {*own} ^ {*theirs})):  # two files can share a name
                yield from currency.changed_inputs(manifest, config)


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
    public = trial(recorded(config.overrides, config.project))
    variant = as_variant(config, _name(public, public))
    if any(_clashes(variant)):  # it was taken by another file of the same name
        variant = as_variant(config, _name(public, trial(recorded(config.overrides))))
    notice = (
        f"The results of {config.layout.name} have other values of "
        f"{', '.join(changed)}, so these are kept apart as variant={variant.variant}. "
        "Pass that to `study paper` to see them, or run with variant=main to replace "
        "the study's own."
    )
    return variant, notice


def as_variant(config: Config, name: str) -> Config:
    """The same settings, with the results kept under a name."""
    overrides = [*config.overrides, f"variant={name}"]
    return config.model_copy(update={"variant": name, "overrides": overrides})


def replaced(layout: Layout) -> set[Path]:
    """The copies that were made of a study's tables before they changed."""
    return set(layout.replaced.glob("*/*/*/"))


def keep_replaced(layout: Layout, folder: Path, tables: dict[str, bytes]) -> None:
    """Copy a folder of results to `replaced/` if these tables would change it."""
    old = {path.stem: path.read_bytes() for path in folder.glob("*.csv")}
    if old.items() <= tables.items():
        return
    name = digest({key: data.hex() for key, data in old.items()})[:12]
    _, notebook, model = ResultName.of(folder)
    copy = layout.replaced / notebook / model / name
    shutil.copytree(folder, copy, dirs_exist_ok=True)
