"""What every pass states: what it reads, its key, its cost and how it is made."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers import environment
from helpers.models.model import Model
from helpers.models.runtime import Runtime
from helpers.passes import find_pass
from helpers.settings import Precision, Server, Study
from helpers.store import Entry, Shard
from helpers.tasks.problem import Problem
from helpers.tasks.selection import Selection

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

STATE_BYTES = 4  # states are stored in float32
ACTIVATION_BYTES = 2  # and computed in half precision


@dataclass(frozen=True)
class Job:
    """One pass of a model over one task.

    Attributes:
        kind: The name of the pass.
        task: The name of the task.
        precision: That of the weights, if it is not the model's own.
        untrained: Whether the weights are replaced by random ones, as a control.
    """

    kind: str
    task: str
    precision: Precision | None = None
    untrained: bool = False

    @property
    def model_pass(self) -> "Pass":
        return find_pass(self.kind)

    @property
    def traces(self) -> "Job | None":
        """The job that writes the traces which this one reads, if it reads any."""
        return Job("traces", self.task) if self.model_pass.reads_traces else None

    def __str__(self) -> str:
        words = [self.kind, "of", self.task]
        if self.precision:
            words.append(self.precision)
        if self.untrained:
            words.append("untrained")
        return " ".join(words)


@dataclass(frozen=True)
class Batch:
    """What one shard is made from.

    Attributes:
        index: The number of the shard.
        problems: Its problems.
        traces: Their stored traces, if the pass reads traces.
    """

    index: int
    problems: list[Problem]
    traces: pd.DataFrame


@dataclass(frozen=True)
class Work:
    """A job with its place in the store.

    Attributes:
        job: The job.
        entry: Where its shards go.
        problems: All of its problems.
        source: The entry of the traces that it reads, if it reads any.
        peers: Gives the problems of each task on which the study runs the same pass.
    """

    job: Job
    entry: Entry
    problems: list[Problem]
    source: Entry | None
    peers: Callable[[], dict[str, list[Problem]]]

    def problems_of(self, index: int) -> list[Problem]:
        """The problems of one shard."""
        size = self.entry.spec["shard"]
        return self.problems[index * size : (index + 1) * size]

    def problems_left(self) -> list[Problem]:
        """The problems of the shards that are not yet stored."""
        return [p for index in self.entry.missing() for p in self.problems_of(index)]

    def batch(self, index: int) -> Batch:
        """What one shard is made from."""
        problems = self.problems_of(index)
        if self.source is None:
            return Batch(index, problems, pd.DataFrame())
        same_shards = self.source.spec["shard"] == self.entry.spec["shard"]
        traces = self.source.table(shard=index if same_shards else None)
        is_wanted = traces.id.isin([problem.id for problem in problems])
        return Batch(index, problems, traces[is_wanted])


@dataclass(frozen=True)
class Workload:
    """The size of a job, as far as it is known before the job runs.

    Attributes:
        problems: How many problems it reads.
        prompt_tokens: The mean tokens of a problem's own text.
        trace_tokens: The mean tokens of a trace.
        rows: The mean number of stored rows for a problem.
        weights: The bytes of GPU memory that the weights take.
        token_seconds: The seconds that a forward pass takes for each token.
        step_seconds: The seconds that a decoding step takes, whatever its batch.
    """

    problems: int
    prompt_tokens: float
    trace_tokens: float
    rows: float
    weights: float
    token_seconds: float
    step_seconds: float


@dataclass(frozen=True)
class Usage:
    """What a whole job is expected to take. Disk and GPU memory are in bytes."""

    tokens: float
    token_seconds: float
    disk: float
    memory: float

    @property
    def seconds(self) -> float:
        return self.tokens * self.token_seconds


class Pass(ABC):
    """One way of running a model over problems and keeping the result.

    A subclass must define `make`. The other methods describe a pass that reads each
    problem of the depth probe once, at the model's layers.

    Attributes:
        folder: The part of the store that holds its results.
        stage: The first value of `stage=` that makes it.
        version: Part of its key. Raise it whenever the output changes.
        reads_traces: Whether it reads the stored traces as well as the problems.
        reads_graphs: Whether it reads the problems of the graph probe.
        costly: Whether it reads only `study.mechanism_problems` problems, and is
            dropped by `study.passes=false`.
        forward_passes: How many times it runs the model over each token.
    """

    folder = "states"
    stage = "gpu"
    version = 1
    reads_traces = False
    reads_graphs = False
    costly = False
    forward_passes = 1

    def problems(self, selection: Selection, study: Study) -> list[Problem]:
        """Pick the problems that the pass reads."""
        if self.reads_graphs:
            return selection.graphs
        if self.costly:
            return selection.depth[: study.mechanism_problems]
        return selection.depth

    def limit(self, study: Study, task: str) -> int | None:
        """The most problems of a task that it reads, if the study sets a limit."""
        return study.trace_count(task) if self.reads_traces else None

    def probed(self, selection: Selection, study: Study) -> list[Problem]:
        """List the problems on which a notebook will fit probes for this pass."""
        return self.problems(selection, study)

    def texts(self, problem: Problem) -> list[str]:
        """List the texts of a problem that go through the model."""
        return [problem.prompt]

    def check(self, model: Model, job: Job) -> None:  # noqa: B027
        """Raise a StudyError if the pass cannot be exact for this model and task."""

    def check_tokenizer(self, model: Model, subject: "LoadedModel") -> None:  # noqa: B027
        """Raise a StudyError if the tokenizer cannot write this pass's prompts."""

    def server(self, model: Model) -> Server | None:
        """The server that does the computing, if this process does not."""
        return None

    def precision(self, model: Model, job: Job) -> str:
        """The precision of the weights that do the computing."""
        if server := self.server(model):
            return server.precision
        return job.precision or model.settings.precision

    def layers(self, model: Model, job: Job) -> list[int]:
        """List the layers to read: all for a main task, and otherwise a few."""
        is_main = job.task in model.config.study.main_tasks and not self.reads_graphs
        if is_main and not job.untrained:
            return model.layers
        return model.few_layers

    def shard_size(self, study: Study) -> int:
        """Say how many problems go in one shard."""
        return study.shard

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        """Every setting that `make` reads, beyond the model and the problems."""
        return {"layers": self.layers(model, job)}

    def arrays(self, model: Model, job: Job) -> int:
        """Count the arrays of states that are stored for each row."""
        return 0

    def usage(self, model: Model, job: Job, work: Workload) -> Usage:
        """Estimate what the whole job takes."""
        shape = model.shape
        length = work.prompt_tokens
        if self.reads_traces:
            length += work.trace_tokens
        longest = length + model.sampling["max_new_tokens"]
        batch = max(model.config.machine.batch_tokens, longest)
        activations = batch * (3 * shape.mlp + 8 * shape.hidden) * ACTIVATION_BYTES
        states = work.problems * work.rows * self.arrays(model, job)
        return Usage(
            tokens=work.problems * length * self.forward_passes,
            token_seconds=work.token_seconds,
            disk=states * shape.hidden * STATE_BYTES,
            memory=work.weights + activations,
        )

    def share_to_compute(self, work: Work) -> float:
        """The share of a job for which the model has still to run."""
        return len(work.entry.missing()) / work.entry.spec["shards"]

    def review(self, model: Model, work: Work) -> None:
        """Look at what is stored before a run spends anything, and stop at a fault."""
        work.entry.check()

    def shard(
        self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch
    ) -> Shard:
        """Make one shard, and note in it what made it."""
        shard = self.make(subject, spec, batch)
        shard.notes = {
            "tokens": 0,
            "problems": len(batch.problems),
            "hardware": environment.hardware(),
            "versions": environment.versions(),
            "attention": subject.architecture.kernel,
            "dtype": str(subject.network.dtype) if subject.loaded else None,
            "rope": getattr(subject.config, "rope_parameters", None),
            **shard.notes,
        }
        return shard

    def fill(self, runtime: Runtime, work: Work) -> None:
        """Make and store each shard that a job lacks."""
        subject = runtime.load(work.job.precision, work.job.untrained)
        progress = runtime.progress
        progress.begin(str(work.job), len(work.problems_left()))

        def make(index: int) -> Shard:
            shard = self.shard(subject, work.entry.spec, work.batch(index))
            progress.add_tokens(shard.notes["tokens"])
            progress.advance(shard.notes["problems"])
            return shard

        work.entry.fill(make)

    @abstractmethod
    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        """Make one shard. Settings come from `spec` alone, so the key covers them."""
