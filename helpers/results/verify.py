"""`study verify`: checks results, figures and the store against their manifests."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from helpers.errors import StudyError
from helpers.files import Damaged, file_digest
from helpers.layout import ALL_MODELS, MANIFEST, Layout, ResultName, result_folders
from helpers.results.corrections import corrections_due
from helpers.results.currency import Currency, altered_files
from helpers.results.manifest import Manifest
from helpers.settings import Config
from helpers.store import Entry

# These two findings are no faults.
ABSENT = "absent here"
WITHDRAWN = "withdrawn"


class Finding(NamedTuple):
    """Something that is not as a manifest says."""

    status: str
    path: Path
    detail: str = ""

    def __str__(self) -> str:
        line = f"{self.status}: {self.path}"
        return f"{line} ({self.detail})" if self.detail else line


def _files(folder: Path, expected: dict[str, str], pattern: str) -> Iterator[Finding]:
    for status, path in altered_files(folder, expected):
        yield Finding(status, path)
    for path in sorted(folder.glob(pattern)):
        if path.name not in expected:
            yield Finding("unlisted", path, "no manifest vouches for it")


def _inputs(currency: Currency, path: Path, manifest: Manifest) -> Iterator[Finding]:
    for name in manifest.inputs:
        folder = currency.config.store / name
        try:
            if Entry.open(folder).missing():
                yield Finding(ABSENT, folder, "in part")
        except FileNotFoundError:
            yield Finding(ABSENT, folder)
        except Damaged:
            continue  # reported with the rest of the store
    for name in currency.remade_inputs(manifest):
        yield Finding("stale", path, f"{name} has been remade since")


def _settings(currency: Currency, path: Path, manifest: Manifest) -> Iterator[Finding]:
    """Find whether the same command would now give other results."""
    try:
        now = currency.own_config(path.parent, manifest)
        changed = currency.changes(manifest, now)
        for task in now.tasks.values():
            if task.path and not task.path.exists():
                yield Finding(ABSENT, task.path)
    except StudyError as error:
        changed = [f"its settings ({error})"]
    if changed:
        yield Finding("stale", path, f"changed since: {', '.join(changed)}")
    if corrections_due(manifest):
        yield Finding(WITHDRAWN, path)


def sources(results: Path) -> dict[str, str]:
    """The checksum of every model's table in a study, by its place there."""
    return {
        path.relative_to(results).as_posix(): file_digest(path)
        for folder in result_folders(results)
        if ResultName.of(folder).model != ALL_MODELS
        for path in sorted(folder.glob("*.csv"))
    }


def _gathered(study: Layout, path: Path, manifest: Manifest) -> Iterator[Finding]:
    """Check the figures of a study, and that no table is newer than they are."""
    if manifest.figures is None:
        return
    if study.figures.exists():
        checksums = {name: png["digest"] for name, png in manifest.figures.items()}
        yield from _files(study.figures, checksums, "*.png")
    else:
        yield Finding(ABSENT, study.figures)
    if changed := sorted(manifest.sources.items() ^ sources(study.results).items()):
        yield Finding("stale", path, f"tables changed since, such as {changed[0][0]}")


def check_tables(config: Config, study: Layout) -> Iterator[Finding]:
    """One study's tables, figures and manifests."""
    currency = Currency(config)
    for folder in result_folders(study.results):
        path = folder / MANIFEST
        try:
            manifest = Manifest.read(folder)
        except FileNotFoundError:
            yield from _files(folder, {}, "*.csv")
        except Damaged:
            yield Finding("changed", path)
        else:
            yield from _files(folder, manifest.files, "*.csv")
            yield from _inputs(currency, path, manifest)
            yield from _settings(currency, path, manifest)
            yield from _gathered(study, path, manifest)


def require_current(config: Config, study: Layout) -> None:
    """Stop at a model's table that is altered, missing or stale."""
    for status, path, why in check_tables(config, study):
        gathered = path.parent.name == ALL_MODELS or path.suffix == ".png"
        if status in ("changed", "missing", "stale") and not gathered:
            state = f"{status} ({why})" if why else status
            raise StudyError(
                f"{path} is {state}. Run that study again, or remove {study.results}."
            )


def check_store(store: Path) -> Iterator[Finding]:
    """Every shard and pin, whether or not a result uses it."""
    for folder in [*sorted(store.glob("*/*/")), store / "pins"]:
        for _, file in Entry(folder, {}).damage():
            yield Finding("changed" if file.exists() else "missing", file)


def verify(config: Config) -> tuple[list[str], bool]:
    """Check the studies asked for, or else all. Return lines, and if all is well."""
    studies = config.layout.with_results()
    if config.asked_studies:
        studies = [study for study in config.shown if study.results.exists()]
    if not studies and not config.store.exists():
        raise StudyError(f"There are no results and no store under {config.root}.")
    found = [finding for study in studies for finding in check_tables(config, study)]
    found = list(dict.fromkeys([*found, *check_store(config.store)]))
    faults = [finding for finding in found if finding.status not in (ABSENT, WITHDRAWN)]
    lines = list(map(str, faults))
    notes = {
        ABSENT: "absent here, so not checked: {} inputs, such as {}",
        WITHDRAWN: "whole, but with tables that the paper leaves out until they are "
        "made again by corrected code: {} results, such as {}",
    }
    for status, note in notes.items():
        if paths := [finding.path for finding in found if finding.status == status]:
            lines.append(note.format(len(paths), paths[0]))
    folders = [folder for s in studies for folder in result_folders(s.results)]
    count = sum((folder / MANIFEST).exists() for folder in folders)
    lines.append(f"Checked {count} manifests: {len(faults) or 'no'} faults.")
    return lines, not faults
