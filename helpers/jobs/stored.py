"""Finds where a model's jobs are stored, and how much of each is left."""

import math
from typing import Any

import pandas as pd

from helpers.jobs.bank import Bank
from helpers.jobs.weights import Weights
from helpers.models.configured import ConfiguredModel
from helpers.models.replies import trace_table
from helpers.passes.base import Job
from helpers.store import Entry
from helpers.tasks.problem import Problem
from helpers.tasks.selection import Selections


class Stored:
    """One model's part of the store. Nothing here loads the model."""

    def __init__(
        self, model: ConfiguredModel, selections: Selections | None = None
    ) -> None:
        self.model = model
        self.selections = Selections(model.config) if selections is None else selections
        self.weights = Weights(model) if model.settings.finetune else None

    def problems(self, job: Job) -> list[Problem]:
        """List the problems that a job reads."""
        selection = self.selections[job.task]
        return job.model_pass.problems(selection, self.model.config.study)

    def check(self, job: Job) -> None:
        """Stop at a job that could not be exact, or whose problems were trained on."""
        job.model_pass.check(self.model, job)
        if self.weights:
            self.weights.require_unseen(job.task, self.problems(job))

    def entry(self, job: Job) -> Entry | None:
        """Locate a job. It has no place until the traces that it reads are whole."""
        model = self.model
        model_pass = job.model_pass
        problems = self.problems(job)
        spec: dict[str, Any] = {
            "job": job.kind,
            "model": model.settings.public_id,
            "revision": model.checkpoint.revision,
            "precision": job.precision or model.settings.precision,
            "untrained": job.untrained,
            "problems": self.selections[job.task].digest_of(problems),
            "shard": model_pass.shard_size(model.config.study),
        }
        spec.update(model_pass.key(model, job))
        if model_pass.version > 1:  # a stored key with no version is of version 1
            spec["version"] = model_pass.version
        if model.settings.rope_base:
            spec["rope_base"] = model.settings.rope_base
        if self.weights and not job.untrained:
            spec["weights"] = self.weights.entry.name
        if job.traces:
            traces = self.entry(job.traces)
            if traces is None or traces.missing():
                return None
            spec["traces"] = traces.digest
        shards = math.ceil(len(problems) / spec["shard"])
        return Entry.at(model.config.store, model_pass.folder, spec, shards)

    def share_left(self, job: Job) -> float:
        """Return 1 for a job not begun, down to 0 for one that is finished."""
        if not self.problems(job):
            return 0.0
        entry = self.entry(job)
        return len(entry.missing()) / entry.spec["shards"] if entry else 1.0

    def share_unpaid(self, job: Job) -> float:
        """Give the share of a job that the model has still to compute."""
        left = self.share_left(job)
        entry = self.entry(job)
        if not (left and entry and job.writes_traces):
            return left
        problems = self.problems(job)
        unpaid = Bank(self.model.config.store, entry.spec).unpaid(problems)
        return min(left, len(unpaid) / len(problems))

    def written(self, task: str) -> pd.DataFrame:
        """Give the traces of a task so far, even while more are being generated."""
        job = Job("traces", task)
        entry = self.entry(job)
        assert entry is not None
        if entry.spec["shards"] and not entry.missing():
            return entry.table()
        bank = Bank(self.model.config.store, entry.spec)
        keyed = [(bank.key(problem), problem) for problem in self.problems(job)]
        known = bank.traces(key for key, _ in keyed)
        problems = [problem for key, problem in keyed if key in known]
        return trace_table(problems, [known[key] for key, _ in keyed if key in known])
