"""Traces: what a model writes for each problem, kept as token ids."""

from typing import TYPE_CHECKING, Any

from helpers.models.configured import ConfiguredModel
from helpers.passes.base import ACTIVATION_BYTES, Batch, Job, Pass, Usage, Workload
from helpers.settings import Sampling
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import Subject

OCCUPANCY = 0.5  # of the batch while decoding, given the long traces at a shard's end
CACHE_SHARE = 0.7  # of the memory that the weights leave
LONGEST_TRACE = 3  # times the mean
TOKEN_BYTES = 8  # on disk, as an id and as text


class Traces(Pass):
    """Generates one trace for each problem."""

    folder = "traces"

    def needs_weights(self, model: ConfiguredModel) -> bool:
        return model.settings.server is None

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
        longest = min(limit, LONGEST_TRACE * work.trace_tokens)
        slot = (work.prompt_tokens + longest) * cache_bytes
        free = config.costs.memory_gb * 1e9 * model.settings.gpus - work.weights
        width = min(
            config.machine.batch_traces, config.study.shard, CACHE_SHARE * free / slot
        )
        at_once = max(1, width * OCCUPANCY)
        if model.settings.precision == "int8":
            at_once = 1

        step = model.shape.blocks * config.costs.block_milliseconds / 1000
        length = work.prompt_tokens + work.trace_tokens
        arithmetic = work.token_seconds * length / work.trace_tokens
        return Usage(
            tokens=work.problems * work.trace_tokens,
            token_seconds=arithmetic + step / at_once,
            disk=work.problems * length * TOKEN_BYTES,
            # The cache takes what is free, so the least it needs is one longest trace.
            memory=work.weights + (work.prompt_tokens + limit) * cache_bytes,
        )

    def make(self, subject: "Subject", spec: dict[str, Any], batch: Batch) -> Shard:
        from helpers.models.generation import traces  # this imports transformers

        rows = traces(
            subject,
            batch.problems,
            instruction=spec["instruction"],
            template=spec["template"],
            sampling=Sampling(**spec["sampling"]),
            server=batch.server,
        )
        tokens = int(rows.trace_ids.map(len).sum())
        return Shard({"rows": rows}, notes={"tokens": tokens})


PASS = Traces()
