"""One model's jobs: where each is stored, and making what is missing."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers import provenance
from helpers.checkpoints import Checkpoint, pin
from helpers.errors import StudyError
from helpers.files import digest
from helpers.jobs import COSTLY_KINDS, GRAPH_KINDS, REPLAY_KINDS, Job
from helpers.selection import Selection, select
from helpers.settings import Config
from helpers.store import Entry, Shard
from helpers.tasks.problem import Problem

if TYPE_CHECKING:
    from helpers.models.loading import Subject


class CannotLoad(StudyError):
    """Weights that do not load or do not work, at one precision."""


def lacking(job: Job) -> str:
    """What to say of a job that is not whole."""
    return f"The store lacks the {job}. Run stage=gpu with the same overrides."


class Work:
    """No model is loaded, nor transformers imported, unless a shard is missing."""

    def __init__(self, config: Config, name: str) -> None:
        self.config, self.name, self.model = config, name, config.models[name]
        self.selections: dict[str, Selection] = {}
        self.finished: dict[Job, Entry] = {}
        self._subject: Subject | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return pin(self.config.store, self.model)

    @property
    def layers(self) -> list[int]:
        return self.model.layer_set(self.checkpoint.shape.blocks)

    def layer_at(self, share: float) -> int:
        """The layer of the set, short of the last, nearest a share of the depth."""
        *others, final = self.layers
        return min(others or [final], key=lambda k: abs(k - share * final))

    @property
    def few_layers(self) -> list[int]:
        """An even spread that ends at the last block."""
        count = self.config.study.few_layers
        spread = {self.layer_at(k / count) for k in range(1, count)}
        return sorted({*spread, self.layers[-1]})

    @property
    def late_layers(self) -> list[int]:
        """The last sixth of the blocks, and at least three."""
        blocks = self.checkpoint.shape.blocks
        return list(range(blocks))[-max(3, math.ceil(blocks / 6)) :]

    @property
    def sampling(self) -> dict[str, Any]:
        sampling = self.model.sampling
        limit = min(sampling.max_new_tokens, self.config.study.max_new_tokens)
        return sampling.model_dump() | {"max_new_tokens": limit}

    def selection(self, task: str) -> Selection:
        if task not in self.selections:
            self.selections[task] = select(self.config, task)
        return self.selections[task]

    def problems(self, job: Job) -> list[Problem]:
        """What a job reads."""
        selection, few = self.selection(job.task), self.config.study.mechanism_problems
        if job.kind in GRAPH_KINDS:
            return selection.graphs
        if job.kind == "patching":  # the rest train the probe that reads these
            deep = [problem for problem in selection.depth if problem.depth != 1]
            return deep[: min(few, len(selection.depth) // 2)]
        return selection.depth[:few] if job.kind in COSTLY_KINDS else selection.depth

    def _shard_size(self, job: Job) -> int:
        study = self.config.study
        return study.mechanism_problems if job.kind == "attribution" else study.shard

    def entry(self, job: Job) -> Entry | None:
        """Where a job is stored. None until the traces that it replays are whole."""
        model, study, problems = self.model, self.config.study, self.problems(job)
        spec: dict[str, Any] = {
            "job": job.kind,
            "model": provenance.public_id(model.id),
            "revision": self.checkpoint.revision,
            "precision": job.precision or model.precision,
            "untrained": job.untrained,
            "problems": digest([problem.to_json() for problem in problems]),
            "shard": self._shard_size(job),
        }
        if job.kind == "traces":
            spec["instruction"] = self.config.tasks[job.task].instruction
            spec |= {"template": model.template, "sampling": self.sampling}
            spec["engine"], spec["precision"] = model.engine
        elif job.kind in ("patching", "attribution"):
            spec["layers"] = self.late_layers
        else:
            spec["layers"] = self.layers if job.sweeps(study) else self.few_layers
        if job.kind in REPLAY_KINDS:
            traces = self.entry(Job("traces", job.task))
            if traces is None or traces.missing():
                return None
            spec |= {"traces": traces.digest, "markers": self.config.markers}
        if job.kind == "replay":
            spec["token_statistics"] = job == Job("replay", study.task)
        if job.kind in ("attribution", *GRAPH_KINDS):
            spec["pool"] = study.pool
        if job.kind in ("prompts", "patching", *GRAPH_KINDS):
            spec["version"] = 2  # version 1 could lack the start token
        kind = "traces" if job.kind == "traces" else "states"
        shards = math.ceil(len(problems) / spec["shard"])
        return Entry.at(self.config.store, kind, spec, shards)

    def share_left(self, job: Job) -> float:
        """From 1 for a job not begun to 0 for one finished."""
        if not self.problems(job):
            return 0.0
        entry = self.entry(job)
        return len(entry.missing()) / entry.spec["shards"] if entry else 1.0

    def subject(self, job: Job) -> "Subject":
        """The model as a job needs it. Only one is held at a time."""
        from helpers.models.extraction import release_memory
        from helpers.models.loading import Subject

        held, machine = self._subject, self.config.machine
        wanted = job.precision or self.model.precision, job.untrained
        if held is not None and (held.precision, held.untrained) == wanted:
            return held
        held = self._subject = None
        release_memory()
        self._subject = Subject(
            self.model.id,
            self.checkpoint.revision,
            *wanted,
            fluent=self.model.trained and not job.untrained,
            batch_tokens=machine.batch_tokens,
            batch_traces=machine.batch_traces,
        )
        return self._subject

    def _make(self, job: Job, entry: Entry, index: int) -> Shard:
        from helpers.models.passes import make_shard

        size, traces = entry.spec["shard"], pd.DataFrame()
        problems = self.problems(job)[index * size : (index + 1) * size]
        if job.kind in REPLAY_KINDS:
            source = self.ensure(Job("traces", job.task))
            traces = source.table(shard=index if job.kind == "replay" else None)
            traces = traces[traces.id.isin([problem.id for problem in problems])]
        subject = self.subject(job)
        shard = make_shard(
            subject, entry.spec, index, problems, traces, self.model.server
        )
        shard.notes |= {
            "problems": len(problems),
            "hardware": provenance.hardware(),
            "versions": provenance.versions(),
            "attention": "sdpa",
            "dtype": str(subject.network.dtype) if subject.loaded else None,
            "rope": getattr(subject.config, "rope_parameters", None),
        }
        return shard

    def _load(self, job: Job) -> None:
        """Before the first shard, to keep loading out of the timings."""
        subject, wanted = self.subject(job), self.config.costs.hardware
        if (
            wanted != "CPU"
            and not self.config.rehearse
            and "CPU" in provenance.hardware()
        ):
            raise CannotLoad(
                f"This study is for an {wanted}, and torch sees no GPU. Check the "
                "driver, or pass costs.hardware=CPU to run without one."
            )
        try:
            _ = subject.network
        except StudyError as error:
            raise CannotLoad(str(error)) from error

    def ensure(self, job: Job, progress: Callable[[float], object] = float) -> Entry:
        """A job's finished entry. `progress` hears of each share of it that is made."""
        if job in self.finished:
            return self.finished[job]
        if job.kind in REPLAY_KINDS:
            self.ensure(Job("traces", job.task))
        entry = self.entry(job)
        assert entry is not None
        if entry.missing():
            if self.config.stage == "notebooks":
                raise StudyError(lacking(job))
            if not (job.kind == "traces" and self.model.server):
                self._load(job)

        def make(index: int) -> Shard:
            shard = self._make(job, entry, index)
            progress(1 / entry.spec["shards"])
            return shard

        entry.fill(make)
        self.finished[job] = entry
        return entry
