"""What every pass states: what it reads, its key, its cost and how it is made."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers.models.configured import ConfiguredModel
from helpers.passes import find_pass
from helpers.settings import Precision, Study
from helpers.store import Shard
from helpers.tasks.problem import Problem
from helpers.tasks.selection import Selection

if TYPE_CHECKING:
    from helpers.models.loading import Subject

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
    def writes_traces(self) -> bool:
        return self.kind == "traces"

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
        traces: Their stored traces, if the pass reads or writes traces.
    """

    index: int
    problems: list[Problem]
    traces: pd.DataFrame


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
        version: Part of its key. Raise it whenever the output changes.
        reads_traces: Whether it reads the stored traces as well as the problems.
        reads_graphs: Whether it reads the problems of the graph probe.
        costly: Whether it reads only `study.mechanism_problems` problems, and is
            dropped by `study.passes=false`.
        forward_passes: How many times it runs the model over each token.
    """

    folder = "states"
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

    def probed(self, selection: Selection, study: Study) -> list[Problem]:
        """List the problems on which a notebook will fit probes for this pass."""
        return self.problems(selection, study)

    def texts(self, problem: Problem) -> list[str]:
        """List the texts of a problem that go through the model."""
        return [problem.prompt]

    def check(self, model: ConfiguredModel, job: Job) -> None:  # noqa: B027
        """Raise a StudyError if the pass cannot be exact for this model and task."""

    def layers(self, model: ConfiguredModel, job: Job) -> list[int]:
        """List the layers to read: all for a main task, and otherwise a few."""
        is_main = job.task in model.config.study.main_tasks and not self.reads_graphs
        if is_main and not job.untrained:
            return model.layers
        return model.few_layers

    def shard_size(self, study: Study) -> int:
        """Say how many problems go in one shard."""
        return study.shard

    def key(self, model: ConfiguredModel, job: Job) -> dict[str, Any]:
        """Give every setting that `make` reads, beyond the model and the problems."""
        return {"layers": self.layers(model, job)}

    def arrays(self, model: ConfiguredModel, job: Job) -> int:
        """Count the arrays of states that are stored for each row."""
        return 0

    def usage(self, model: ConfiguredModel, job: Job, work: Workload) -> Usage:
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

    @abstractmethod
    def make(self, subject: "Subject", spec: dict[str, Any], batch: Batch) -> Shard:
        """Make one shard. Settings come from `spec` alone, so the key covers them."""
