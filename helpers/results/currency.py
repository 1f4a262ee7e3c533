"""Whether a result is current: whether its command would write the same tables now."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from helpers.config import load_config
from helpers.config.overrides import key_of, recorded
from helpers.files import Damaged, file_digest, read_record, write_record
from helpers.layout import Layout
from helpers.models.checkpoints import has_changed
from helpers.models.finetuned import training_digest, training_problems
from helpers.results.corrections import corrections_of
from helpers.results.manifest import Manifest
from helpers.settings import Config
from helpers.store import Entry
from helpers.tasks.selection import Selections
from helpers.tasks.sources import is_local


def _datasets(overrides: list[str]) -> list[str]:
    return [override for override in overrides if key_of(override) == "datasets"]


def keep_local_paths(config: Config, folder: Path) -> None:
    """Note on this machine the paths that a result's manifest leaves out."""
    note = {
        "public": recorded(config.overrides, config.project),
        "local": [*_datasets(config.overrides), *recorded(config.overrides)],
    }
    write_record(config.layout.local_note(folder), note)


def local_overrides(layout: Layout, folder: Path, manifest: Manifest) -> list[str]:
    """The overrides of a result, with whole paths if it was made here."""
    with suppress(FileNotFoundError, Damaged):
        note = read_record(layout.local_note(folder))
        if note["public"] == manifest.overrides:
            return note["local"]
    return manifest.overrides


def altered_files(
    folder: Path, checksums: dict[str, str]
) -> Iterator[tuple[str, Path]]:
    """Each listed file that is `missing` or `changed`."""
    for name, checksum in checksums.items():
        if not (folder / name).exists():
            yield "missing", folder / name
        elif file_digest(folder / name) != checksum:
            yield "changed", folder / name


def _has_earlier_version(manifest: Manifest) -> bool:
    from helpers.jobs.fits import VERSIONS  # these import torch
    from helpers.passes import find_pass, pass_names

    current = {name: find_pass(name).version for name in pass_names()} | VERSIONS
    inputs = manifest.inputs.values()
    return any(each.version < current.get(each.made_by, 0) for each in inputs)


class Currency:
    """Sets results against the settings, weights and problems as they are now.

    Each of those is read only once.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self._configs: dict[tuple[str, ...], Config] = {}
        self._contents: dict[str, str] = {}
        self._weights: dict[tuple[str, str], bool] = {}

    def own_config(self, folder: Path, manifest: Manifest) -> Config:
        """The settings that the command behind a result would now give."""
        config = self.config
        overrides = (
            f"datasets={config.datasets}",
            *local_overrides(config.layout, folder, manifest),
            *_datasets(config.overrides),
            *([f"model={manifest.model}"] if manifest.model else []),
            f"root={config.root}",
        )
        if overrides not in self._configs:
            self._configs[overrides] = load_config(overrides)
        return self._configs[overrides]

    def _content(self, now: Config, task: str) -> str:
        """The hash of the problems that a task's files would now give."""
        counts = now.study.problem_count(task), now.study.task_problems
        key = f"{now.tasks[task]} {now.datasets} {counts}"
        if key not in self._contents:
            selections = Selections(now.tasks, now.study, now.datasets, now.store)
            self._contents[key] = selections[task].entry.spec["content"]
        return self._contents[key]

    def _lessons(self, now: Config, name: str, count: int) -> str:
        """The hash of the problems on which a model would now be trained."""
        task = now.tasks[name]
        key = f"{task} {now.datasets} {count} lessons"
        if key not in self._contents:
            problems = training_problems(task, now.datasets, count)
            self._contents[key] = training_digest(task, problems)
        return self._contents[key]

    def _has_other_weights(self, now: Config, name: str, revision: str) -> bool:
        model = now.models[name]
        if (model.id, revision) not in self._weights:
            self._weights[model.id, revision] = has_changed(now.store, model, revision)
        return self._weights[model.id, revision]

    def changed_inputs(self, manifest: Manifest, now: Config) -> Iterator[str]:
        """The weights and problems that are no longer as they were."""
        if manifest.model is None:
            return
        if self._has_other_weights(now, manifest.model, manifest.subject.revision):
            yield f"the weights of {manifest.model}"
        finetune = now.models[manifest.model].finetune
        if finetune and manifest.finetuning:
            is_here = is_local(now.tasks[finetune.task], now.datasets)
            then = manifest.finetuning["spec"]["lessons"]
            if is_here and self._lessons(now, finetune.task, finetune.problems) != then:
                yield f"the problems of {finetune.task}"
        for name in manifest.tasks:
            is_here = is_local(now.tasks[name], now.datasets)
            then = manifest.problems_of(name)["content"]
            if is_here and self._content(now, name) != then:
                yield f"the problems of {name}"

    def changes(self, manifest: Manifest, now: Config) -> list[str]:
        """The settings, rules, weights and problems that differ from a result's.

        A result of an earlier protocol is judged by no rule, so theirs do not count.
        Nor does the task that the present protocol brought.
        """
        settings = manifest.changed_settings(now)
        rules = manifest.rules
        if corrections_of(manifest, "evidence"):
            settings = [key for key in settings if key != "study.workshop_task"]
            rules = {}
        if settings:
            return settings
        moved = [
            f"verdicts.{name}"
            for name, then in rules.items()
            if name in now.verdicts and now.verdicts[name].digest != then
        ]
        return [*moved, *self.changed_inputs(manifest, now)]

    def remade_inputs(self, manifest: Manifest) -> Iterator[str]:
        """The entries of the store whose content is no longer what a result read."""
        for name, then in manifest.inputs.items():
            with suppress(FileNotFoundError, Damaged):
                entry = Entry.open(self.config.store / name)
                if not entry.missing() and entry.digest != then.digest:
                    yield name

    def state(
        self, notebook: str, model: str
    ) -> Literal["missing", "stale", "current"]:
        """How a result stands against what this run would write."""
        folder = self.config.layout.result(notebook, model)
        try:
            manifest = Manifest.read(folder)
        except FileNotFoundError:
            return "missing"
        except Damaged:
            return "stale"
        rules = {n for n, c in self.config.verdicts.items() if c.notebook == notebook}
        is_stale = (
            rules - manifest.rules.keys()
            or any(altered_files(folder, manifest.files))
            or _has_earlier_version(manifest)
            or self.changes(manifest, self.config)
            or any(self.remade_inputs(manifest))
        )
        return "stale" if is_stale else "current"
