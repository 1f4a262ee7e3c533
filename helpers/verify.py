"""`study verify`: checks results, figures and the store against their manifests."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from helpers import provenance
from helpers.config import load_config
from helpers.errors import StudyError
from helpers.files import Damaged, file_digest, read_record
from helpers.results import MANIFEST, RELEASE
from helpers.selection import select
from helpers.settings import Config
from helpers.store import Entry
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


def _differences(then: dict, now: dict, prefix: str = "") -> Iterator[str]:
    for key in sorted(then.keys() | now.keys()):
        old, new = then.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{prefix}{key}.")
        elif old != new and key != "credit":  # no number depends on a credit
            yield prefix + key


def _settings(
    compose: Callable[..., Config], path: Path, manifest: dict
) -> Iterator[Finding]:
    """Whether the same command would now use other settings or other problems."""
    model = manifest["model"]
    chosen = [f"model={model}"] if model else []
    try:
        now = compose(*manifest["overrides"], *chosen)
        changed = list(
            _differences(manifest["settings"], provenance.settings(now, model))
        )
        for name, entry in manifest.get("tasks", {}).items() if not changed else ():
            task = now.tasks[name]
            content = manifest["inputs"][entry]["spec"]["content"]
            is_here = is_local(task, now.datasets)
            if is_here and select(now, name).entry.spec["content"] != content:
                changed.append(f"the problems of {name}")
    except StudyError as error:
        changed = [f"its settings ({error})"]
    if changed:
        yield "stale", path, f"changed since: {', '.join(changed)}"


def sources(study: Path) -> dict[str, str]:
    """The checksum of every model's table in a study, by its place there."""
    return {
        path.relative_to(study).as_posix(): file_digest(path)
        for path in sorted(study.glob("*/*/*.csv"))
        if path.parent.parent.name != RELEASE
    }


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
        if manifest["notebook"] == RELEASE:
            figures = config.figures.with_name(study.name)
            if figures.exists():
                checksums = {k: v["digest"] for k, v in manifest["figures"].items()}
                yield from _files(figures, checksums, "*.png")
            else:
                yield ABSENT, figures, ""
            if changed := list(_differences(manifest["sources"], sources(study))):
                yield "stale", path, f"tables changed since, such as {changed[0]}"


def check_store(store: Path) -> Iterator[Finding]:
    """Every shard and pin, whether or not a result uses it."""
    for folder in sorted(store.glob("*/*/")):
        for _, file in Entry(folder, {}).damage():
            yield "changed" if file.exists() else "missing", file, ""
    for _, file in Entry(store / "pins", {}).damage():
        yield "changed", file, ""


def verify(config: Config, study: str | None) -> tuple[list[str], bool]:
    """The lines to print, and whether all is well."""
    studies = sorted(config.results.parent.glob(f"{study or '*'}/"))
    count = sum(len(list(folder.glob(f"*/*/{MANIFEST}"))) for folder in studies)
    if not studies and not config.store.exists():
        raise StudyError(f"There are no results and no store under {config.root}.")
    found = [finding for folder in studies for finding in check_tables(config, folder)]
    found = list(dict.fromkeys([*found, *check_store(config.store)]))
    faults = [finding for finding in found if finding[0] != ABSENT]
    lines = [
        f"{status}: {path}" + f" ({why})" * bool(why) for status, path, why in faults
    ]
    if absent := [path for status, path, _ in found if status == ABSENT]:
        lines.append(
            f"{ABSENT}, so not checked: {len(absent)} inputs, such as {absent[0]}"
        )
    lines.append(f"Checked {count} manifests: {len(faults) or 'no'} faults.")
    return lines, not faults
