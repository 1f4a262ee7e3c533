"""What made a result: settings, inputs, code and hardware, with no local path."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, model_validator

from helpers import environment
from helpers.config.overrides import Effect, effect, recorded
from helpers.files import read_record, write_record
from helpers.layout import MANIFEST
from helpers.settings import Config
from helpers.store import Entry
from helpers.tasks.selection import described


class About(BaseModel):
    """The model behind a result."""

    label: str
    id: str
    revision: str
    parameters: int
    blocks: int
    layers: list[int]
    base: str | None
    training: str
    reasoning: bool
    precision: str


class Input(BaseModel):
    """One entry of the store that a result was made from.

    Attributes:
        digest: A hash of its content.
        seconds: How long it took to make.
        task: The entry of the problems behind it, if there are any.
        made_by: A pass's name, `problems`, or `matched` or `workshop` for fits.
        version: That of the pass or the protocol.
        spec: All that determines it. Fits give only their source.
        source: The entry that fitted states came from.
        commit: The code that made some fits.
        hardware: The machines that ran a pass.
    """

    digest: str
    seconds: float
    task: str | None = None
    made_by: str
    version: int
    spec: dict[str, Any] = {}
    source: str | None = None
    commit: str | None = None
    hardware: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Earlier manifests name no maker, and their two protocols shared a version."""
        spec = stored.get("spec")
        made_by = spec.get("job", "problems") if spec else "workshop"
        version = (spec or {}).get("version", 1)
        return {"made_by": made_by, "version": version, **stored}

    @classmethod
    def of(cls, entry: Entry, task: str | None) -> Self:
        receipts = entry.receipts()
        fields: dict[str, Any] = {
            "digest": entry.digest,
            "seconds": round(sum(receipt["seconds"] for receipt in receipts), 1),
            "task": task,
        }
        if "recipe" in entry.spec:
            fields["made_by"] = "workshop" if entry.spec["recipe"] else "matched"
            fields["version"] = entry.spec["version"]
            fields["source"] = entry.spec["source"]
            fields["commit"] = receipts[0].get("commit")
        else:
            fields["spec"] = entry.spec
            machines = {r["hardware"] for r in receipts if "hardware" in r}
            fields["hardware"] = sorted(machines)
        return cls(**fields)


class Manifest(BaseModel):
    """The record beside one notebook's tables. A default stands for an older silence.

    Attributes:
        model: None for a notebook that gathers every model.
        overrides: Those that are not local, with no path or address.
        settings: The resolved settings that the tables depend on.
        files: The checksum of each table, and of the executed notebook.
        tasks: The entry of each task's problems.
        used: How many problems of each task were probed.
        rules: The digest of each rule under which the evidence was taken.
        unmeasured: Why a measure could not be taken.
        finetuning: How the weights were trained, if they were.
        figures: The checksum of each figure, in a gathering notebook.
        sources: The checksum of each table that those were drawn from.
    """

    study: str
    notebook: str
    model: str | None
    rehearsal: bool
    overrides: list[str]
    settings: dict[str, Any]
    commit: str | None
    versions: dict[str, str]
    hardware: str
    files: dict[str, str] = {}
    about: About | None = None
    seconds: float = 0
    tasks: dict[str, str] = {}
    used: dict[str, int] = {}
    inputs: dict[str, Input] = {}
    rules: dict[str, str] = {}
    unmeasured: dict[str, str] = {}
    finetuning: dict[str, Any] | None = None
    figures: dict[str, dict[str, str]] | None = None
    sources: dict[str, str] = {}

    @classmethod
    def begin(cls, config: Config, notebook: str, model: str | None) -> Self:
        """The part of a manifest that every notebook has."""
        return cls(
            study=config.study.name,
            notebook=notebook,
            model=model,
            rehearsal=config.rehearse,
            overrides=recorded(config.overrides, config.project),
            settings=resolved_settings(config, model) if model else {},
            commit=environment.commit(),
            versions=environment.versions(),
            hardware=environment.hardware(),
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The manifest in a folder of results, from any release."""
        manifest = cls(**read_record(folder / MANIFEST))
        if manifest.model:
            manifest.settings["study"].setdefault("traces", None)
        return manifest

    def write(self, folder: Path) -> None:
        write_record(folder / MANIFEST, self.model_dump(exclude_unset=True))

    @property
    def subject(self) -> About:
        """The model behind the result of a notebook that ran on one."""
        assert self.about is not None
        return self.about

    def problems_of(self, task: str) -> dict[str, Any]:
        """The spec of a task's stored problems."""
        return self.inputs[self.tasks[task]].spec

    def changed_settings(self, config: Config) -> list[str]:
        """The settings that this result used and that differ in `config`.

        A setting that only one side has counts as off on the other.
        """
        if self.model is None:
            return []

        def used(settings: dict[str, Any]) -> dict[str, Any]:
            tasks = {name: settings["tasks"].get(name) for name in self.tasks}
            return dict(flattened({**settings, "tasks": tasks}))

        then = used(self.settings)
        now = used(resolved_settings(config, self.model))
        changed = [key for key in then.keys() & now.keys() if then[key] != now[key]]
        for key in then.keys() ^ now.keys():
            if then.get(key) or now.get(key):
                changed.append(key)
        return sorted(key for key in changed if effect(key) is not Effect.CHOICE)


def flattened(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested dictionary under its dotted name."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def resolved_settings(config: Config, name: str) -> dict[str, Any]:
    """The settings that a model's results depend on."""
    model = config.models[name].model_dump(exclude={"server": {"url"}})
    model["id"] = config.models[name].public_id
    study = {
        key: value
        for key, value in config.study.model_dump(exclude={"precisions"}).items()
        if effect(f"study.{key}") is not Effect.CHOICE
    }
    return {
        "study": study,
        "precisions": config.study.precisions.get(name, []),
        "model": model,
        "tasks": {name: described(task) for name, task in config.tasks.items()},
        "probe": config.probe.model_dump(),
        "markers": config.markers,
    }
