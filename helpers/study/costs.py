"""What each job of a study will take, worked out with no weights loaded."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from helpers.errors import StudyError
from helpers.files import Damaged
from helpers.jobs.stored import Stored
from helpers.models.checkpoints import pinned
from helpers.models.configured import ConfiguredModel
from helpers.passes.base import Job, Workload
from helpers.settings import Config
from helpers.store import Entry
from helpers.tasks.selection import Selections, at_hand, problem_count

GB = 1e9
WEIGHT_BYTES = {"float32": 4, "bf16": 2, "fp16": 2, "int8": 1, "nf4": 0.5625}
CHARACTERS = 3.5  # in a token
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
        measured: Whether the time rests on a measured rate.
    """

    problems: int
    left: float
    seconds: float
    disk: float
    memory: float
    measured: bool


class Measurements:
    """The speeds and trace lengths that the store's receipts record."""

    def __init__(self, config: Config) -> None:
        self.hardware = config.costs.hardware
        self._totals: dict[tuple, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for kind in "traces", "states":
            for path in config.store.glob(f"{kind}/*/spec.json"):
                with suppress(Damaged):  # the run that needs it reports and repairs it
                    self._count(Entry.open(path.parent))

    def _count(self, entry: Entry) -> None:
        spec = entry.spec
        for receipt in entry.receipts():
            tokens = receipt["tokens"]
            if self.hardware in receipt["hardware"] and tokens:
                job = spec["model"], spec["precision"], spec["job"], spec.get("engine")
                self._totals[job] += receipt["seconds"], tokens
            if "sampling" in spec:
                limit = spec["sampling"]["max_new_tokens"]
                writer = spec["model"], str(spec["template"]), limit
                self._totals[writer] += tokens, receipt["problems"]

    def _mean(self, *key: object) -> float | None:
        total, count = self._totals[key]
        return total / count if count else None

    def token_seconds(self, model: ConfiguredModel, job: Job) -> float | None:
        """Return the measured seconds for a token of this kind of job."""
        key = job.model_pass.key(model, job)
        precision = key.get("precision", job.precision or model.settings.precision)
        id = model.settings.public_id
        return self._mean(id, precision, job.kind, key.get("engine"))

    def trace_tokens(self, model: ConfiguredModel) -> float | None:
        """Return the mean length of the model's traces under its token limit."""
        limit = model.sampling["max_new_tokens"]
        return self._mean(model.settings.public_id, str(model.settings.template), limit)


class Planner:
    """Prices jobs from the store's receipts, or from `costs` where there are none."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.selections = Selections(config)
        self.measured = Measurements(config)
        self._models: dict[str, ConfiguredModel] = {}

    def model(self, name: str) -> ConfiguredModel:
        """Return a model with its stored shape, or else the one in its file."""
        if name not in self._models:
            model = ConfiguredModel(self.config, name)
            if not pinned(self.config.store, model.settings):
                if model.settings.shape is None:
                    raise StudyError(
                        f"Planning needs `shape` in params/model/{name}.yaml."
                    )
                model.shape = model.settings.shape
            self._models[name] = model
        return self._models[name]

    def _sizes(self, job: Job) -> tuple[int, float, float]:
        """Return the number of problems, and the tokens and stored rows of each."""
        study = self.config.study
        model_pass = job.model_pass
        if not at_hand(self.config, job.task):
            tokens = self.config.costs.prompt_tokens
            if model_pass.reads_graphs:
                return study.task_problems, tokens, NODES
            count = problem_count(self.config, job.task)
            if model_pass.costly:
                count = min(count, study.mechanism_problems)
            return count, tokens, 1
        problems = model_pass.problems(self.selections[job.task], study)
        if not problems:
            return 0, 0, 0
        characters = sum(len(text) for p in problems for text in model_pass.texts(p))
        rows = 1.0
        if model_pass.reads_graphs:
            rows = sum(len(problem.nodes) for problem in problems) / len(problems)
        return len(problems), characters / CHARACTERS / len(problems), rows

    def _workload(self, model: ConfiguredModel, job: Job) -> Workload:
        costs = self.config.costs
        shape = model.shape
        count, prompt_tokens, rows = self._sizes(job)
        usual = (
            costs.reasoning_tokens if model.settings.reasoning else costs.answer_tokens
        )
        usual = min(usual, model.sampling["max_new_tokens"])
        weight_bytes = WEIGHT_BYTES[job.precision or model.settings.precision]
        embeddings = 2 * shape.vocab * shape.hidden * max(2, weight_bytes)
        return Workload(
            problems=count,
            prompt_tokens=prompt_tokens,
            trace_tokens=self.measured.trace_tokens(model) or usual,
            rows=rows,
            weights=shape.block_parameters * weight_bytes + embeddings,
            token_seconds=2 * shape.block_parameters / (costs.teraflops * 1e12),
        )

    def cost(self, name: str, job: Job) -> Cost:
        """Estimate the time, disk and GPU memory for what is left of a job."""
        model = self.model(name)
        workload = self._workload(model, job)
        usage = job.model_pass.usage(model, job, workload)
        left = float(workload.problems > 0)
        if at_hand(self.config, job.task) and pinned(self.config.store, model.settings):
            left = Stored(model, self.selections).share_left(job)
        measured = self.measured.token_seconds(model, job)
        return Cost(
            problems=workload.problems,
            left=left,
            seconds=left * usage.tokens * (measured or usage.token_seconds),
            disk=left * usage.disk,
            memory=usage.memory,
            measured=measured is not None,
        )

    def checkpoint_bytes(self, name: str) -> float:
        """Return the size of a model's checkpoint in half precision."""
        shape = self.model(name).shape
        return 2 * (shape.block_parameters + 2 * shape.vocab * shape.hidden)
