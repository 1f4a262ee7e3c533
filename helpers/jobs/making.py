"""Makes the shards that a model's jobs lack."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from helpers.errors import StudyError
from helpers.jobs.stored import Stored
from helpers.models.extraction import release_memory
from helpers.passes.base import Batch, Job
from helpers.results import provenance
from helpers.store import Entry, Shard

if TYPE_CHECKING:
    from helpers.models.loading import Subject


class CannotLoad(StudyError):
    """Weights that do not load or do not work, at one precision."""


def lacking(job: Job) -> str:
    """Tell the user of a job that is not whole."""
    return f"The store lacks the {job}. Run stage=gpu with the same overrides."


class Maker:
    """Runs one model's passes. The model is loaded only if a shard is missing."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        self.model = stored.model
        self._finished: dict[Job, Entry] = {}
        self._subject: Subject | None = None

    def subject(self, job: Job) -> "Subject":
        """Return the model as a job needs it. Only one is held at a time."""
        from helpers.models.loading import Subject  # this imports transformers

        settings = self.model.settings
        machine = self.model.config.machine
        wanted = Subject(
            settings.id,
            self.model.checkpoint.revision,
            job.precision or settings.precision,
            job.untrained,
            fluent=settings.trained and not job.untrained,
            rope_base=settings.rope_base,
            batch_tokens=machine.batch_tokens,
            batch_traces=machine.batch_traces,
        )
        if self._subject != wanted:
            self._subject = wanted
            release_memory()
        return self._subject

    def _load(self, job: Job) -> None:
        """Load the weights before the first shard, to keep that out of its timing."""
        config = self.model.config
        wants_gpu = config.costs.hardware != "CPU" and not config.rehearse
        if wants_gpu and "CPU" in provenance.hardware():
            raise CannotLoad(
                f"This study is for an {config.costs.hardware}, and torch sees no GPU. "
                "Check the driver, or pass costs.hardware=CPU to run without one."
            )
        try:
            _ = self.subject(job).network
        except StudyError as error:
            raise CannotLoad(str(error)) from error

    def _batch(self, job: Job, size: int, index: int) -> Batch:
        problems = self.stored.problems(job)[index * size : (index + 1) * size]
        traces = pd.DataFrame()
        if job.traces:
            source = self.ensure(job.traces)
            same_shards = source.spec["shard"] == size
            traces = source.table(shard=index if same_shards else None)
            traces = traces[traces.id.isin([problem.id for problem in problems])]
        return Batch(index, problems, traces, self.model.settings.server)

    def _make(self, job: Job, entry: Entry, index: int) -> Shard:
        subject = self.subject(job)
        batch = self._batch(job, entry.spec["shard"], index)
        shard = job.model_pass.make(subject, entry.spec, batch)
        shard.notes.setdefault("tokens", 0)
        shard.notes.update(
            problems=len(batch.problems),
            hardware=provenance.hardware(),
            versions=provenance.versions(),
            attention=subject.architecture.kernel,
            dtype=str(subject.network.dtype) if subject.loaded else None,
            rope=getattr(subject.config, "rope_parameters", None),
        )
        return shard

    def ensure(self, job: Job, progress: Callable[[float], object] = float) -> Entry:
        """Return a job's finished entry, telling `progress` of each share made."""
        if job in self._finished:
            return self._finished[job]
        job.model_pass.check(self.model, job)
        if job.traces:
            self.ensure(job.traces)
        entry = self.stored.entry(job)
        assert entry is not None
        if entry.missing():
            if self.model.config.stage == "notebooks":
                raise StudyError(lacking(job))
            if job.model_pass.needs_weights(self.model):
                self._load(job)

        def make(index: int) -> Shard:
            shard = self._make(job, entry, index)
            progress(1 / entry.spec["shards"])
            return shard

        self._finished[job] = entry.fill(make)
        return entry
