"""Traces: what a model writes for each problem, kept as token ids."""

from typing import TYPE_CHECKING, Any

from helpers.models.configured import ConfiguredModel
from helpers.models.replies import graded
from helpers.passes.base import ACTIVATION_BYTES, Batch, Job, Pass, Usage, Workload
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import Subject

CACHE_SHARE = 0.7  # of the memory that the weights leave
LONGEST_TRACE = 3  # times the mean
TOKEN_BYTES = 8  # on disk, as an id and as text


class Traces(Pass):
    """Stores one trace for each problem. `helpers/jobs/writing.py` generates them."""

    folder = "traces"

    def key(self, model: ConfiguredModel, job: Job) -> dict[str, Any]:
        engine, precision = model.settings.engine
        return {
            "instruction": model.config.tasks[job.task].instruction,
            "template": model.settings.template,
            "sampling": model.sampling,
            "engine": engine,
            "precision": precision,
        }

    def usage(self, model: ConfiguredModel, job: Job, work: Workload) -> Usage:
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
        if model.settings.engine == ("transformers", "int8"):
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

    def make(self, subject: "Subject", spec: dict[str, Any], batch: Batch) -> Shard:
        rows = batch.traces.assign(correct=graded(batch.traces, batch.problems))
        notes = {
            "tokens": int(rows.trace_ids.map(len).sum()),
            "refused": int((rows.stop == "refused").sum()),
        }
        return Shard({"rows": rows}, notes=notes)


PASS = Traces()
