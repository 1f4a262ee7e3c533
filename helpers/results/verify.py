"""`study verify`: checks results, figures and the store against their manifests."""

from collections.abc import Iterator
from pathlib import Path

from helpers.config import load_config
from helpers.errors import StudyError
from helpers.files import Damaged, file_digest, read_record
from helpers.jobs.weights import lessons_digest
from helpers.models.checkpoints import has_changed
from helpers.results import provenance
from helpers.results.tables import ALL_MODELS, MANIFEST
from helpers.settings import Config
from helpers.store import Entry
from helpers.tasks.selection import problem_count, select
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


class Present:
    """The settings, weights and problems as they are now. Each is read only once."""

    def __init__(self, config: Config) -> None:
        self.root = config.root
        self._default = f"datasets={config.datasets}"
        self._asked = [o for o in config.overrides if o.startswith("datasets=")]
        self._configs: dict[tuple[str, ...], Config] = {}
        self._contents: dict[str, str] = {}
        self._weights: dict[tuple[str, str], bool] = {}

    def config(self, folder: Path, manifest: dict) -> Config:
        """Compose the settings that the command behind a result would now give."""
        own = provenance.local_overrides(self.root, folder, manifest)
        chosen = [f"model={manifest['model']}"] if manifest["model"] else []
        key = (self._default, *own, *self._asked, *chosen, f"root={self.root}")
        if key not in self._configs:
            self._configs[key] = load_config(key)
        return self._configs[key]

    def content(self, now: Config, task: str) -> str:
        """Give the hash of the problems that a task's files would now give."""
        counts = problem_count(now, task), now.study.task_problems
        key = f"{now.tasks[task]} {now.datasets} {counts}"
        if key not in self._contents:
            self._contents[key] = select(now, task).entry.spec["content"]
        return self._contents[key]

    def has_other_weights(self, now: Config, manifest: dict) -> bool:
        """Say whether a result's model has changed since."""
        model = now.models[manifest["model"]]
        key = model.id, manifest["about"]["revision"]
        if key not in self._weights:
            self._weights[key] = has_changed(now.store, model, key[1])
        return self._weights[key]


def _changes(present: Present, now: Config, manifest: dict) -> Iterator[str]:
    """Name the rules, weights and problems that are no longer as they were."""
    for name, recorded in manifest.get("rules", {}).items():
        if name in now.verdicts and now.verdicts[name].digest != recorded:
            yield f"verdicts.{name}"
    if manifest["model"] and present.has_other_weights(now, manifest):
        yield f"the weights of {manifest['model']}"
    if trained := manifest.get("finetuning"):
        settings = now.models[manifest["model"]].finetune
        is_here = settings and is_local(now.tasks[settings.task], now.datasets)
        if (
            settings
            and is_here
            and lessons_digest(now, settings) != trained["spec"]["lessons"]
        ):
            yield f"the problems of {settings.task}"
    for name, entry in manifest.get("tasks", {}).items():
        content = manifest["inputs"][entry]["spec"]["content"]
        is_here = is_local(now.tasks[name], now.datasets)
        if is_here and present.content(now, name) != content:
            yield f"the problems of {name}"


def _settings(present: Present, path: Path, manifest: dict) -> Iterator[Finding]:
    """Find whether the same command would now give other results."""
    try:
        now = present.config(path.parent, manifest)
        changed = provenance.changed_settings(manifest, now)
        changed = changed or list(_changes(present, now, manifest))
        for task in now.tasks.values():
            if task.path and not task.path.exists():
                yield ABSENT, task.path, ""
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
    present = Present(config)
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
        yield from _settings(present, path, manifest)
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
