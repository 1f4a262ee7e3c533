"""What each job of a study will take, worked out with no weights loaded."""

from dataclasses import dataclass, replace
from functools import cache

from helpers.environment import GB
from helpers.errors import StudyError
from helpers.files import digest
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import sample_of, selections_of
from helpers.models.architectures import block_parameters, weight_bytes
from helpers.models.checkpoints import Unavailable, known, reachable_shape
from helpers.models.downloads import missing_bytes
from helpers.models.finetuned import training_problems
from helpers.models.model import Model
from helpers.passes.base import Job, Usage, Workload
from helpers.settings import Config
from helpers.study.rates import Measurements
from helpers.tasks.selection import Selections

CHARACTERS = 3.5  # in a token
TRAINING_FLOPS = 8  # for each weight and token, with the forward pass made twice
TRAINING_COPIES = {"AdamW": 4, "Adafactor": 2}  # weights, gradients and moments
NODES = 8  # in a graph that is not at hand


@dataclass(frozen=True)
class Cost:
    """The cost of what is left of one job.

    Attributes:
        problems: How many problems the whole job has.
        left: The share of it that is still to do.
        seconds: The time that this will take.
        disk: The bytes that it will add to the store.
        memory: The bytes of GPU memory that it needs.
        basis: Whether the time rests on a `measured`, `checked` or `stated` rate.
    """

    problems: int
    left: float
    seconds: float
    disk: float
    memory: float
    basis: str


class Planner:
    """Prices jobs from the store's receipts, or from `costs` where there are none."""

    def __init__(self, config: Config, selections: Selections | None = None) -> None:
        self.config = config
        self.selections = selections or replace(
            selections_of(config), stored_files=True
        )
        self.measured = Measurements(config.store, config.costs, config.overrides)
        self.model = cache(self._model)
        self.left = cache(self._left)
        self._stored = cache(self._find_stored)
        self._sizes = cache(self._measure)

    def _find_stored(self, name: str) -> ModelStore | None:
        model = Model(self.config, name)
        if (checkpoint := known(self.config.store, model.settings)) is None:
            return None
        model.checkpoint = checkpoint
        return ModelStore(model, self.selections)

    def stored(self, name: str, job: Job) -> ModelStore | None:
        """Open a model's part of the store, if it could hold any of a job."""
        is_at_hand = sample_of(job, self.selections).at_hand(job.task)
        return self._stored(name) if is_at_hand else None

    def _model(self, name: str) -> Model:
        """A model with its stored shape, that in its file, or its checkpoint's."""
        if stored := self._stored(name):
            return stored.model
        model = Model(self.config, name)
        try:
            model.shape = model.settings.shape or reachable_shape(model.settings)
        except Unavailable as error:
            raise StudyError(
                f"Planning needs the model, or `shape` in params/model/{name}.yaml. "
                f"{error}"
            ) from error
        return model

    def _left(self, name: str, job: Job) -> tuple[float, float]:
        """The shares of a job that are not yet stored and not yet computed."""
        if stored := self.stored(name, job):
            return stored.share_left(job), stored.share_to_compute(job)
        return (1.0, 1.0) if self.has_problems(job) else (0.0, 0.0)

    def has_problems(self, job: Job) -> bool:
        """Say whether a job has anything to read. A task may lack depths or graphs."""
        return self._sizes(job)[0] > 0

    def _measure(self, job: Job) -> tuple[int, float, float]:
        """Return the number of problems, and the tokens and stored rows of each."""
        study = self.config.study
        model_pass = job.model_pass
        sample = sample_of(job, self.selections)
        if not sample.at_hand(job.task):
            tokens = self.config.costs.prompt_tokens
            if model_pass.reads_graphs:
                return study.task_problems, tokens, NODES
            count = sample.study.problem_count(job.task)
            if model_pass.costly:
                count = min(count, study.mechanism_problems)
            return count, tokens, 1
        problems = model_pass.problems(sample[job.task], study)
        if not problems:
            return 0, 0, 0
        characters = sum(len(text) for p in problems for text in model_pass.texts(p))
        rows = 1.0
        if model_pass.reads_graphs:
            rows = sum(len(problem.nodes) for problem in problems) / len(problems)
        return len(problems), characters / CHARACTERS / len(problems), rows

    def trace_tokens(self, name: str, stretch: float = 1) -> float:
        """A model's mean trace as measured, or else as stated and stretched."""
        model = self.model(name)
        costs = self.config.costs
        reasons = model.settings.reasoning
        stated = stretch * (costs.reasoning_tokens if reasons else costs.answer_tokens)
        limit = model.sampling["max_new_tokens"]
        return self.measured.trace_tokens(model) or min(stated, limit)

    def _workload(self, model: Model, job: Job, stretch: float) -> Workload:
        settings = model.settings
        shape = model.shape
        count, prompt_tokens, rows = self._sizes(job)
        server = job.model_pass.server(model)
        weights = weight_bytes(shape, job.model_pass.precision(model, job))

        step = shape.blocks * self.measured.rate("block_milliseconds", shape) / 1000
        if server:  # its steps are bound by reading the weights, and not by Python
            bandwidth = self.config.costs.server_gb_per_second * GB * settings.gpus
            step = weights / bandwidth
        flops = self.measured.rate("teraflops", shape) * 1e12
        return Workload(
            problems=count,
            prompt_tokens=prompt_tokens,
            trace_tokens=self.trace_tokens(model.name, stretch),
            rows=rows,
            weights=weights,
            token_seconds=2 * block_parameters(shape) / flops,
            step_seconds=step,
        )

    def cost(self, name: str, job: Job, stretch: float = 1) -> Cost:
        """Estimate what is left of a job. `stretch` lengthens unmeasured traces."""
        model = self.model(name)
        workload = self._workload(model, job, stretch)
        usage = job.model_pass.usage(model, job, workload)
        left, to_compute = self.left(name, job)
        measured = self.measured.token_seconds(model, job)
        assumed = "checked" if self.measured.is_checked else "stated"
        return Cost(
            problems=workload.problems,
            left=left,
            seconds=to_compute * usage.tokens * (measured or usage.token_seconds),
            disk=left * usage.disk,
            memory=usage.memory,
            basis="measured" if measured else assumed,
        )

    def finetuning(self, name: str) -> Usage:
        """Estimate what it takes to train a model's weights, if that is left to do."""
        model = self.model(name)
        stored = self._stored(name)
        is_done = stored and model.finetuned and model.finetuned.about()
        if model.settings.finetune is None or is_done:
            return Usage(tokens=0, token_seconds=0, disk=0, memory=0)
        task = self.config.tasks[model.settings.finetune.task]
        count = model.settings.finetune.problems
        problems = training_problems(task, self.config.datasets, count)
        characters = sum(len(p.prompt) + len(" ".join(p.nodes)) for p in problems)
        size = weight_bytes(model.shape, "float32")
        flops = self.measured.rate("teraflops", model.shape) * 1e12
        return Usage(
            tokens=characters / CHARACTERS,
            token_seconds=TRAINING_FLOPS * block_parameters(model.shape) / flops,
            disk=size,
            memory=size * TRAINING_COPIES[model.settings.finetune.optimiser],
        )

    def identity(self, name: str, job: Job) -> str:
        """A hash that two models' jobs share if they would fill one entry."""
        model = self.model(name)
        model_pass = job.model_pass
        weights = model.settings.model_dump(
            include={"id", "revision", "rope_base", "finetune"}
        )
        source = self.identity(name, job.traces) if job.traces else None
        key = model_pass.key(model, job)
        return digest(
            [weights, model_pass.precision(model, job), str(job), key, source]
        )

    def downloads(self, names: list[str]) -> dict[str, float]:
        """The bytes that the hub's cache lacks of these models' checkpoints, by id."""
        models = [self.model(name) for name in names]
        return {m.settings.id: missing_bytes(m.settings, m.shape) for m in models}

    def checkpoint_disk(self, names: list[str]) -> float:
        """The disk that those take at the fullest."""
        sizes = self.downloads(names).values()
        return max(sizes, default=0) if self.config.machine.drop_weights else sum(sizes)
