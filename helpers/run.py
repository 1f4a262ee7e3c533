"""One notebook's run on one model: what it reads from the store, and what it keeps."""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from helpers import provenance
from helpers.analysis.verdicts import EVIDENCE
from helpers.config import load_config
from helpers.errors import StudyError
from helpers.jobs import REPLAY_KINDS, Job
from helpers.probes.engine import PENALTIES
from helpers.probes.intervals import Estimate
from helpers.probes.sweep import sweep
from helpers.probes.targets import Target
from helpers.probes.workshop import Recipe, workshop_fits
from helpers.results import Results, labelled, write_results
from helpers.selection import Selection
from helpers.store import Entry, Shard
from helpers.work import Work


def _content(*arrays: np.ndarray | None) -> str:
    total = hashlib.sha256()
    for array in arrays:
        if array is not None:
            total.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()


class Run:
    """Nothing reaches `results/` until `finish`, so a failure harms nothing."""

    def __init__(
        self, notebook: str, study: str, model: str, overrides: Iterable[str] = ()
    ) -> None:
        self.config = load_config([*overrides, f"study={study}", f"model={model}"])
        if model not in self.config.models:
            raise StudyError(f"The study {study} has no notebook for {model}.")
        self.notebook, self.work = notebook, Work(self.config, model)
        self.study, self.probe = self.config.study, self.config.probe
        self.label = self.work.model.label or model
        self._start, self._inputs = time.perf_counter(), dict[str, dict]()
        self._tables, self._evidence = dict[str, pd.DataFrame](), list[dict]()
        self._tasks: dict[str, str] = {}
        self.used: dict[str, int] = {}  # how many problems of each task were read

    @property
    def layers(self) -> list[int]:
        return self.work.layers

    @property
    def final(self) -> int:
        return self.layers[-1]

    def _used(self, entry: Entry, problems: str | None) -> Entry:
        """Note an input for the manifest, with the entry of the problems behind it."""
        self._inputs[entry.name] = provenance.lineage(entry) | {"task": problems}
        return entry

    def selection(self, task: str) -> Selection:
        """A task's problems."""
        selection = self.work.selection(task)
        if task not in self._tasks:
            entry = selection.keep(self.config, task).entry
            self._tasks[task] = self._used(entry, entry.name).name
        return selection

    def stored(self, job: Job) -> Entry:
        """A job's entry, made now if it is missing."""
        problems = self.selection(job.task).entry.name
        if job.kind in REPLAY_KINDS:
            self.stored(Job("traces", job.task))
        return self._used(self.work.ensure(job), problems)

    def fits(
        self,
        states: np.ndarray,
        target: Target,
        source: Entry | None,
        recipe: Recipe | None = None,
        **grid: Any,
    ) -> pd.DataFrame:
        """Fits under the matched protocol or a workshop recipe, through the store.

        Args:
            states: The representation (rows, features).
            target: What to reproduce.
            source: The entry that the representation was derived from.
            recipe: A workshop probe, in place of matched ones.
            **grid: `geometries`, `dims` or `curvatures`, if not the headline ones.
        """
        probe = self.probe
        options: dict[str, Any] = {"seeds": probe.seeds, "folds": probe.folds}
        if recipe:
            options |= {"dim": probe.dim, "curvature": probe.curvature}
        else:
            options |= {"geometries": ["euclidean", "poincare"], "dims": [probe.dim]}
            options |= {"curvatures": [probe.curvature], "penalties": list(PENALTIES)}
            options |= {"max_steps": probe.max_steps} | grid
        spec = options | {
            "version": 2,
            "recipe": asdict(recipe) if recipe else None,
            "source": source.name if source else None,
            "input": _content(states, target.values, target.groups, target.graphs),
        }

        def make(_: int) -> Shard:
            if recipe:
                return Shard({"rows": workshop_fits(states, target, recipe, **options)})
            return Shard({"rows": sweep(states, target, **options)})

        entry = Entry.at(self.config.store, "fits", spec).fill(make)
        problems = self._inputs[source.name]["task"] if source else None
        return self._used(entry, problems).table()

    def keep(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Hold a table for `finish`, and return it as figures take it."""
        self._tables[name] = table = table.reset_index(drop=True)
        return labelled(table, self.work.name, self.label)

    def witness(self, measure: str, value: Estimate | dict, detail: str = "") -> None:
        """Record a number that a verdict rule can name."""
        interval = value.interval() if isinstance(value, Estimate) else value
        self._evidence.append({"measure": measure, "detail": detail} | interval)

    def _about(self) -> dict[str, Any]:
        model, shape = self.work.model, self.work.checkpoint.shape
        return {
            "label": self.label,
            "id": provenance.public_id(model.id),
            "revision": self.work.checkpoint.revision,
            "parameters": shape.block_parameters + shape.vocab * shape.hidden,
            "blocks": shape.blocks,
            "layers": self.layers,
        } | model.model_dump(include={"base", "training", "reasoning", "precision"})

    def finish(self) -> pd.DataFrame:
        """Write the tables and the manifest, and return this notebook's verdicts."""
        config, name = self.config, self.work.name
        evidence = pd.DataFrame(self._evidence, columns=EVIDENCE).drop_duplicates()
        manifest = provenance.record(config, self.notebook, name) | {
            "about": self._about(),
            "seconds": round(time.perf_counter() - self._start, 1),
            "tasks": self._tasks,
            "used": self.used,
            "inputs": self._inputs,
        }
        tables = self._tables | {"evidence": evidence}
        write_results(config.results / self.notebook / name, tables, manifest)
        table = self.results().verdicts(config.verdicts)
        own = table[
            (table.notebook == self.notebook) & table.scope.isin(["plan", name])
        ]
        return own.set_index(["text", "scope"])[["verdict", "numbers", "lacking"]]

    def results(self) -> Results:
        """Every model of the study that has finished so far."""
        return Results([self.config.results], self.config.rehearse)
