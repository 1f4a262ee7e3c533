"""Makes the shards that a model's jobs lack."""

from helpers.errors import StudyError
from helpers.jobs.awaited import mark_awaited
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import sample_of
from helpers.models.runtime import Runtime
from helpers.passes.base import Job
from helpers.progress import Progress
from helpers.store import Entry


def not_stored(job: Job) -> str:
    """What to tell the user of a job that is not whole."""
    return f"The store lacks the {job}. Run stage=gpu with the same overrides."


class PassRunner:
    """Runs one model's passes. The model is loaded only if a shard is missing."""

    def __init__(self, stored: ModelStore, progress: Progress | None = None) -> None:
        self.stored = stored
        self.model = stored.model
        self.runtime = Runtime(self.model, progress)
        self._finished: dict[Job, Entry] = {}

    def ensure(self, job: Job) -> Entry:
        """A job's entry, after making whatever it lacks."""
        if job in self._finished:
            return self._finished[job]
        self.stored.check(job)
        if job.traces:
            self.ensure(job.traces)
        work = self.stored.work(job)
        assert work is not None
        job.model_pass.review(self.model, work)
        if work.entry.missing():
            if not self.model.config.part.computes:
                raise StudyError(not_stored(job))
            job.model_pass.check_tokenizer(self.model, self.runtime.base())
            sample_of(job, self.stored.selections).keep(job.task)
            mark_awaited(self.model, job, work.entry)
            job.model_pass.fill(self.runtime, work)
        work.entry.write_spec()
        self._finished[job] = work.entry
        return work.entry
