"""Makes the shards that a model's jobs lack."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from helpers.errors import StudyError
from helpers.files import CannotWrite
from helpers.jobs.bank import Bank
from helpers.jobs.needs import model_jobs
from helpers.jobs.progress import Progress
from helpers.jobs.stored import Stored
from helpers.models.extraction import release_memory
from helpers.models.launcher import Launched
from helpers.models.replies import Trace, trace_table
from helpers.models.text import question_ids
from helpers.passes.base import Batch, Job
from helpers.results import provenance
from helpers.settings import Server
from helpers.store import Entry, Shard
from helpers.tasks.problem import Problem

if TYPE_CHECKING:
    from helpers.models.loading import Subject

CONTEXT_STEP = 256  # a server's context is rounded up to a multiple of this


class CannotLoad(StudyError):
    """Weights that do not load or do not work, at one precision."""


def lacking(job: Job) -> str:
    """Tell the user of a job that is not whole."""
    return f"The store lacks the {job}. Run stage=gpu with the same overrides."


class Maker:
    """Runs one model's passes. The model is loaded only if a shard is missing."""

    def __init__(self, stored: Stored, progress: Progress | None = None) -> None:
        self.stored = stored
        self.model = stored.model
        self.progress = progress or Progress()
        self._finished: dict[Job, Entry] = {}
        self._subject: Subject | None = None
        self._launched: Launched | None = None
        self._is_trained = False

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
        if (weights := self.stored.weights) and not job.untrained:
            self.train()
            # Its base was checked for fluency, which narrow training may have cost it.
            folder = str(weights.folder)
            wanted = replace(wanted, source=folder, revision=None, fluent=False)
        if self._subject != wanted:
            self._subject = wanted
            release_memory()
        return self._subject

    def train(self) -> None:
        """Fine-tune the model, if its file asks for that and the store lacks it."""
        if (weights := self.stored.weights) and not self._is_trained:
            self._require_hardware()
            try:
                weights.ensure(self.progress)
            except CannotWrite:
                raise
            except StudyError as error:
                raise CannotLoad(str(error)) from error
            self._is_trained = True

    def _require_hardware(self) -> None:
        config = self.model.config
        wants_gpu = config.costs.hardware != "CPU" and not config.rehearse
        if wants_gpu and "CPU" in provenance.hardware():
            raise CannotLoad(
                f"This study is for an {config.costs.hardware}, and torch sees no GPU. "
                "Check the driver, or pass costs.hardware=CPU to run without one."
            )

    def _load(self, job: Job) -> None:
        """Load the weights before the first shard, to keep that out of its timing."""
        self.stop_server()
        self._require_hardware()
        if not self.subject(job).loaded:
            self.progress.begin("loading the weights")
        try:
            _ = self.subject(job).network
        except StudyError as error:
            raise CannotLoad(str(error)) from error

    def _context(self, job: Job) -> int:
        """Count the tokens that a server must hold for any of this model's traces."""
        model = self.model
        subject = self.subject(job)
        longest = 0
        for each in {job, *model_jobs(model.config, model.name)}:
            if each.writes_traces:
                instruction = model.config.tasks[each.task].instruction
                options = instruction, model.settings.template
                for problem in self.stored.problems(each):
                    ids = question_ids(subject.tokenizer, problem.prompt, *options)
                    longest = max(longest, len(ids))
        needed = longest + model.sampling["max_new_tokens"] + 1
        return min(subject.context, CONTEXT_STEP * math.ceil(needed / CONTEXT_STEP))

    def _engine(self, job: Job) -> Server | None:
        """Make ready whatever writes the traces, and return it if it is a server."""
        server = self.model.settings.server
        if server is None:
            self._load(job)
        elif server.launch:
            if self._launched is None:
                self.subject(job).unload()  # or the server would lack the memory
                release_memory()
                self.progress.begin(f"starting {server.launch}")
                self._launched = Launched(self.model, self._context(job))
            return server.model_copy(update={"url": f"{self._launched.address}/v1"})
        return server

    def stop_server(self) -> None:
        """Stop the server that this started, if there is one."""
        if self._launched:
            self._launched.stop()
            self._launched = None

    def _problems(self, job: Job, entry: Entry, index: int) -> list[Problem]:
        size = entry.spec["shard"]
        return self.stored.problems(job)[index * size : (index + 1) * size]

    def _make(self, job: Job, entry: Entry, batch: Batch) -> Shard:
        subject = self.subject(job)
        shard = job.model_pass.make(subject, entry.spec, batch)
        shard.notes = {
            "tokens": 0,
            "problems": len(batch.problems),
            "hardware": provenance.hardware(),
            "versions": provenance.versions(),
            "attention": subject.architecture.kernel,
            "dtype": str(subject.network.dtype) if subject.loaded else None,
            "rope": getattr(subject.config, "rope_parameters", None),
            **shard.notes,
        }
        return shard

    def _written(self, job: Job, entry: Entry) -> dict[str, Trace]:
        """Give the traces of the missing shards, and generate those not in the bank."""
        from helpers.jobs.writing import Writer  # this imports transformers

        problems = [p for k in entry.missing() for p in self._problems(job, entry, k)]
        writer = Writer(self.model, self.subject(job), entry.spec, problems)
        if writer.todo:
            server = self._engine(job)
            self.progress.begin(str(job), len(writer.todo))
            try:
                writer.write(server, self.progress)
            except StudyError:
                if self._launched:
                    self._launched.require_alive()
                raise
            writer.check_refusals(len(self.stored.problems(job)))
        return writer.traces

    def _fill_traces(self, job: Job, entry: Entry) -> None:
        # The bank knows a stored trace's prompt from the stored problems.
        self.stored.selections[job.task].keep(self.model.config, job.task)
        bank = Bank(self.model.config.store, entry.spec)
        with bank.journal.lock():
            traces = self._written(job, entry)

            def make(index: int) -> Shard:
                problems = self._problems(job, entry, index)
                own = [traces[bank.key(problem)] for problem in problems]
                batch = Batch(index, problems, trace_table(problems, own))
                shard = self._make(job, entry, batch)
                shard.notes.update(
                    generated=sum(trace.generated for trace in own),
                    seconds=round(sum(trace.seconds for trace in own), 3),
                    hardware="; ".join(sorted({trace.hardware for trace in own})),
                )
                return shard

            entry.fill(make)
            bank.journal.forget(traces)

    def _fill(self, job: Job, entry: Entry) -> None:
        self._load(job)
        sizes = [len(self._problems(job, entry, index)) for index in entry.missing()]
        self.progress.begin(str(job), sum(sizes))

        def make(index: int) -> Shard:
            problems = self._problems(job, entry, index)
            traces = pd.DataFrame()
            if job.traces:
                source = self.ensure(job.traces)
                same_shards = source.spec["shard"] == entry.spec["shard"]
                traces = source.table(shard=index if same_shards else None)
                traces = traces[traces.id.isin([problem.id for problem in problems])]
            shard = self._make(job, entry, Batch(index, problems, traces))
            self.progress.add_tokens(shard.notes["tokens"])
            self.progress.advance(len(problems))
            return shard

        entry.fill(make)

    def ensure(self, job: Job) -> Entry:
        """Return a job's entry, after making whatever it lacks."""
        if job in self._finished:
            return self._finished[job]
        self.stored.check(job)
        if job.traces:
            self.ensure(job.traces)
        entry = self.stored.entry(job)
        assert entry is not None
        entry.check()
        if not entry.missing():
            entry.write_spec()
        elif self.model.config.stage == "notebooks":
            raise StudyError(lacking(job))
        elif job.writes_traces:
            self._fill_traces(job, entry)
        else:
            self._fill(job, entry)
        self._finished[job] = entry
        return entry
