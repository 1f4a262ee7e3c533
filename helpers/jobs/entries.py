"""Finds where a model's jobs are stored, and how much of each is left."""

import math
from typing import Any

from helpers.jobs.needs import model_jobs, sample_of, selections_of
from helpers.models.model import Model
from helpers.passes.base import Job, Work
from helpers.store import Entry
from helpers.tasks.problem import Problem
from helpers.tasks.selection import Selections


class ModelStore:
    """One model's part of the store. Nothing here loads the model."""

    def __init__(self, model: Model, selections: Selections | None = None) -> None:
        self.model = model
        self.selections = selections or selections_of(model.config)

    def problems(self, job: Job) -> list[Problem]:
        """The problems that a job reads."""
        selection = sample_of(job, self.selections)[job.task]
        return job.model_pass.problems(selection, self.model.config.study)

    def check(self, job: Job) -> None:
        """Stop at a job that could not be exact, or whose problems were trained on."""
        job.model_pass.check(self.model, job)
        if self.model.finetuned:
            self.model.finetuned.require_unseen(job.task, self.problems(job))

    def spec(self, job: Job) -> dict[str, Any]:
        """All that determines a job's result, but for the traces that it reads."""
        model = self.model
        model_pass = job.model_pass
        selection = sample_of(job, self.selections)[job.task]
        problems = self.problems(job)
        spec: dict[str, Any] = {
            "job": job.kind,
            "model": model.settings.public_id,
            "revision": model.checkpoint.revision,
            "precision": model_pass.precision(model, job),
            "untrained": job.untrained,
            "problems": selection.digest_of(problems),
            "shard": model_pass.shard_size(model.config.study),
            **model_pass.key(model, job),
        }
        if model_pass.version > 1:  # a stored key with no version is of version 1
            spec["version"] = model_pass.version
        if model.settings.rope_base:
            spec["rope_base"] = model.settings.rope_base
        if model.finetuned and not job.untrained:
            spec["weights"] = model.finetuned.entry.name
        return spec

    def entry(self, job: Job) -> Entry | None:
        """A job's place. It has none until the traces that it reads are whole."""
        spec = self.spec(job)
        if job.traces:
            traces = self.entry(job.traces)
            if traces is None or traces.missing():
                return None
            spec["traces"] = traces.digest
        shards = math.ceil(len(self.problems(job)) / spec["shard"])
        return Entry.at(self.model.config.store, job.model_pass.folder, spec, shards)

    def work(self, job: Job) -> Work | None:
        """A job with its place and its inputs, if it has a place yet."""

        def peers() -> dict[str, list[Problem]]:
            jobs = [job, *model_jobs(self.model.config, self.model.name)]
            return {j.task: self.problems(j) for j in jobs if j.kind == job.kind}

        if (entry := self.entry(job)) is None:
            return None
        source = self.entry(job.traces) if job.traces else None
        return Work(job, entry, self.problems(job), source, peers)

    def share_left(self, job: Job) -> float:
        """The share of a job that is not stored: 1 if not begun, and 0 if whole."""
        if not self.problems(job):
            return 0.0
        entry = self.entry(job)
        return len(entry.missing()) / entry.spec["shards"] if entry else 1.0

    def share_to_compute(self, job: Job) -> float:
        """The share of a job for which the model has still to run."""
        if not self.share_left(job):
            return 0.0
        work = self.work(job)
        return job.model_pass.share_to_compute(work) if work else 1.0
