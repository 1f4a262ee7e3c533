"""Traces: what a model writes for each problem, kept as token ids.

This pass differs from the others in one way. Its work is the dearest of the study, so
it is kept and reused problem by problem, and not shard by shard.
"""

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers.errors import StudyError
from helpers.models.model import Model
from helpers.models.replies import Trace, graded, trace_table
from helpers.models.runtime import Runtime
from helpers.models.text import question_ids, require_options
from helpers.passes.base import (
    ACTIVATION_BYTES,
    Batch,
    Job,
    Pass,
    Usage,
    Work,
    Workload,
)
from helpers.passes.traces.archive import Archive
from helpers.passes.traces.engines import LOCAL, require_same_engine
from helpers.passes.traces.reuse import use_of
from helpers.settings import Server, Study
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

CACHE_SHARE = 0.7  # of the memory that the weights leave
LONGEST_TRACE = 3  # times the mean
CONTEXT_STEP = 256  # a server's context is rounded up to a multiple of this
TOKEN_BYTES = 8  # on disk, as an id and as text


class Traces(Pass):
    """Stores one trace for each problem."""

    folder = "traces"
    stage = "traces"

    def limit(self, study: Study, task: str) -> int | None:
        return study.trace_count(task)

    def server(self, model: Model) -> Server | None:
        return model.settings.server

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        server = self.server(model)
        return {
            "instruction": model.config.tasks[job.task].instruction,
            "template": model.settings.template,
            "sampling": model.sampling,
            "engine": server.label if server else LOCAL,
        }

    def check_tokenizer(self, model: Model, subject: "LoadedModel") -> None:
        require_options(subject.tokenizer, model.settings.template, model.name)

    def usage(self, model: Model, job: Job, work: Workload) -> Usage:
        config = model.config
        limit = model.sampling["max_new_tokens"]
        cache_bytes = model.shape.cache_values * ACTIVATION_BYTES

        # How many traces are decoded at once is bounded by the room for their caches.
        # Here each is as long as the longest, while a server pages its cache.
        longest = min(limit, LONGEST_TRACE * work.trace_tokens)
        server = model.settings.server
        held = work.trace_tokens / 2 if server else longest
        slot = (work.prompt_tokens + held) * cache_bytes
        free = config.costs.memory_gb * 1e9 * model.settings.gpus - work.weights
        most = server.requests if server else config.machine.batch_traces
        width = max(1, min(most, CACHE_SHARE * free / slot))
        if not server and model.settings.precision == "int8":
            width = 1

        # The batch is full until the end, where it waits for one longest trace.
        tokens = work.problems * work.trace_tokens
        steps = min(tokens, tokens / width + longest)
        length = work.prompt_tokens + work.trace_tokens
        arithmetic = work.token_seconds * length / work.trace_tokens
        return Usage(
            tokens=tokens,
            token_seconds=arithmetic + work.step_seconds * steps / max(1, tokens),
            disk=work.problems * length * TOKEN_BYTES,
            # The cache takes what is free, so the least it needs is one longest trace.
            memory=work.weights + (work.prompt_tokens + limit) * cache_bytes,
        )

    def share_to_compute(self, work: Work) -> float:
        unfinished = Archive(work.entry).unfinished(work.problems_left())
        return len(unfinished) / len(work.problems)

    def review(self, model: Model, work: Work) -> None:
        super().review(model, work)
        if model.config.stage == self.stage:
            Archive(work.entry).reopen_refused()
        if work.entry.missing() and not model.config.regenerate:
            require_same_engine(model.name, work.entry, work.problems_left())

    def so_far(self, work: Work) -> pd.DataFrame:
        """The finished traces of a job, even while more are being generated."""
        if not work.entry.missing():
            return work.entry.table()
        archive = Archive(work.entry)
        known = archive.traces(map(archive.key, work.problems))
        finished = {
            key
            for key, trace in known.items()
            if use_of(trace.stop, len(trace.trace_ids), archive.limit) != "continue"
        }
        problems = [p for p in work.problems if archive.key(p) in finished]
        return trace_table(problems, [known[archive.key(p)] for p in problems])

    def _context(self, runtime: Runtime, work: Work) -> int:
        """The tokens that a server must hold for any of this model's traces."""
        model = runtime.model
        subject = runtime.held()
        longest = 0
        for task, problems in work.peers().items():
            options = model.config.tasks[task].instruction, model.settings.template
            for problem in problems:
                ids = question_ids(subject.tokenizer, problem.prompt, *options)
                longest = max(longest, len(ids))
        needed = longest + model.sampling["max_new_tokens"] + 1
        return min(subject.context, CONTEXT_STEP * math.ceil(needed / CONTEXT_STEP))

    def _generated(self, runtime: Runtime, work: Work) -> dict[str, Trace]:
        """The traces of the missing shards, with those that no entry has generated."""
        from helpers.passes.traces.generating import Generation  # imports transformers

        generation = Generation(runtime.model, runtime.held(), work)
        if not generation.todo:
            return generation.traces
        server = self.server(runtime.model)
        if server is None:
            runtime.load()
        elif server.launch:
            server = runtime.serve(server, self._context(runtime, work))
        # With its spec stored, a run that lacks this server can find the journal.
        work.entry.write_spec()
        runtime.progress.begin(str(work.job), len(generation.todo))
        try:
            generation.run(server, runtime.progress)
        except StudyError:
            if runtime.launched:
                runtime.launched.require_alive()
            raise
        generation.check_refusals(len(work.problems))
        return generation.traces

    def fill(self, runtime: Runtime, work: Work) -> None:
        archive = Archive(work.entry)
        with archive.journal.lock():
            traces = self._generated(runtime, work)

            def make(index: int) -> Shard:
                problems = work.problems_of(index)
                own = [traces[archive.key(problem)] for problem in problems]
                batch = Batch(index, problems, trace_table(problems, own))
                shard = self.shard(runtime.held(), work.entry.spec, batch)
                shard.notes.update(
                    generated=sum(trace.generated for trace in own),
                    seconds=round(sum(trace.seconds for trace in own), 3),
                    hardware="; ".join(sorted({trace.hardware for trace in own})),
                    server="; ".join(sorted({trace.server for trace in own} - {""})),
                )
                return shard

            work.entry.fill(make)
            archive.journal.forget(traces)

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        rows = batch.traces.assign(correct=graded(batch.traces, batch.problems))
        notes = {
            "tokens": int(rows.trace_ids.map(len).sum()),
            "refused": int((rows.stop == "refused").sum()),
        }
        return Shard({"rows": rows}, notes=notes)


PASS = Traces()
