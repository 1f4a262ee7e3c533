"""`study verify`: checks results, figures and the store against their manifests."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from helpers.config import load_config
from helpers.errors import StudyError
from helpers.files import Damaged, file_digest, read_record
from helpers.results import provenance
from helpers.results.tables import ALL_MODELS, MANIFEST
from helpers.settings import Config
from helpers.store import Entry
from helpers.tasks.selection import select
from helpers.tasks.sources import is_local

ABSENT = "absent here"  # the one finding that is no fault
Finding = tuple[str, Path, str]  # status, file, detail


def _files(folder: Path, expected: dict[str, str], pattern: str) -> Iterator[Finding]:
    for name, checksum in expected.items():
        if not (folder / name).exists():
            yield "missing", folder / name, ""
        elif file_digest(folder / name) != checksum:
            yield "changed", folder / name, ""
    for path in sorted(folder.glob(pattern)):
        if path.name not in expected:
            yield "unlisted", path, "no manifest vouches for it"


def _inputs(store: Path, path: Path, inputs: dict) -> Iterator[Finding]:
    for name, recorded in inputs.items():
        try:
            if not (store / name / "spec.json").exists():
                yield ABSENT, store / name, ""
            elif (entry := Entry.open(store / name)).missing():
                yield ABSENT, store / name, "in part"
            elif entry.digest != recorded["digest"]:
                yield "stale", path, f"{name} has been remade since"
        except Damaged:
            continue  # reported with the rest of the store


def _changes(manifest: dict, now: Config) -> list[str]:
    """List the settings, rules and problems that are no longer as they were."""
    if changed := provenance.changed_settings(manifest, now):
        return changed
    for name, recorded in manifest.get("rules", {}).items():
        if name in now.verdicts and now.verdicts[name].digest != recorded:
            changed.append(f"verdicts.{name}")
    for name, entry in manifest.get("tasks", {}).items():
        if is_local(now.tasks[name], now.datasets):
            content = manifest["inputs"][entry]["spec"]["content"]
            if select(now, name).entry.spec["content"] != content:
                changed.append(f"the problems of {name}")
    return changed


def _settings(
    compose: Callable[..., Config], path: Path, manifest: dict
) -> Iterator[Finding]:
    """Find whether the same command would now use other settings or problems."""
    chosen = [f"model={manifest['model']}"] if manifest["model"] else []
    try:
        now = compose(*manifest["overrides"], *chosen)
        changed = _changes(manifest, now)
    except StudyError as error:
        changed = [f"its settings ({error})"]
    if changed:
        yield "stale", path, f"changed since: {', '.join(changed)}"


def sources(study: Path) -> dict[str, str]:
    """Give the checksum of every model's table in a study, by its place there."""
    return {
        path.relative_to(study).as_posix(): file_digest(path)
        for path in sorted(study.glob("*/*/*.csv"))
        if path.parent.name != ALL_MODELS
    }


def _gathered(
    config: Config, study: Path, path: Path, manifest: dict
) -> Iterator[Finding]:
    """Check the figures of a study, and that no table is newer than they are."""
    figures = config.figures.with_name(study.name)
    if figures.exists():
        checksums = {name: png["digest"] for name, png in manifest["figures"].items()}
        yield from _files(figures, checksums, "*.png")
    else:
        yield ABSENT, figures, ""
    if changed := sorted(manifest["sources"].items() ^ sources(study).items()):
        yield "stale", path, f"tables changed since, such as {changed[0][0]}"


def check_tables(config: Config, study: Path) -> Iterator[Finding]:
    """One study's tables, figures and manifests."""

    @cache
    def compose(*overrides: str) -> Config:
        return load_config([*overrides, f"datasets={config.datasets}"])

    for folder in sorted(path for path in study.glob("*/*") if path.is_dir()):
        path = folder / MANIFEST
        try:
            manifest = read_record(path) if path.exists() else None
        except Damaged:
            yield "changed", path, ""
            continue
        yield from _files(folder, manifest["files"] if manifest else {}, "*.csv")
        if manifest is None:
            continue
        yield from _inputs(config.store, path, manifest.get("inputs", {}))
        yield from _settings(compose, path, manifest)
        if "figures" in manifest:
            yield from _gathered(config, study, path, manifest)


def require_current(config: Config, study: Path) -> None:
    """Stop at a model's table that is altered, missing or stale."""
    for status, path, why in check_tables(config, study):
        gathered = path.parent.name == ALL_MODELS or path.suffix == ".png"
        if status in ("changed", "missing", "stale") and not gathered:
            state = f"{status} ({why})" if why else status
            raise StudyError(
                f"{path} is {state}. Run that study again, or remove {study}."
            )


def check_store(store: Path) -> Iterator[Finding]:
    """Every shard and pin, whether or not a result uses it."""
    for folder in sorted(store.glob("*/*/")):
        for _, file in Entry(folder, {}).damage():
            yield "changed" if file.exists() else "missing", file, ""
    for _, file in Entry(store / "pins", {}).damage():
        yield "changed", file, ""


def describe(finding: Finding) -> str:
    """Put a finding on one line."""
    status, path, why = finding
    return f"{status}: {path} ({why})" if why else f"{status}: {path}"


def verify(config: Config) -> tuple[list[str], bool]:
    """Check the studies asked for, or else all. Return lines, and if all is well."""
    every = sorted(config.results.parent.glob("*/"))
    studies = [s for s in every if s in config.shown or not config.asked_studies]
    if not studies and not config.store.exists():
        raise StudyError(f"There are no results and no store under {config.root}.")
    found = [finding for study in studies for finding in check_tables(config, study)]
    found = list(dict.fromkeys([*found, *check_store(config.store)]))
    faults = [finding for finding in found if finding[0] != ABSENT]
    lines = [describe(fault) for fault in faults]
    if absent := [path for status, path, _ in found if status == ABSENT]:
        lines.append(
            f"{ABSENT}, so not checked: {len(absent)} inputs, such as {absent[0]}"
        )
    count = sum(len(list(study.glob(f"*/*/{MANIFEST}"))) for study in studies)
    lines.append(f"Checked {count} manifests: {len(faults) or 'no'} faults.")
    return lines, not faults
