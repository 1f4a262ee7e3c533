"""A fine-tuned model's weights: their place in the store, and how they are made."""

import math
import random
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from helpers import environment
from helpers.errors import StudyError
from helpers.files import digest, file_digest, read_pin, write_record
from helpers.models.supervision import reply_ids
from helpers.models.text import question_ids, require_options
from helpers.progress import Progress
from helpers.settings import ModelSettings, Task
from helpers.store import Entry
from helpers.tasks.load import load
from helpers.tasks.problem import Problem, wording

VERSION = 1  # raise it whenever the same settings would train other weights


def training_problems(task: Task, datasets: Path, count: int) -> list[Problem]:
    """The problems that a model is trained on. They are the same for every seed."""
    problems = load(task, datasets, count).problems
    if len(problems) < count:
        raise StudyError(
            f"finetune.problems is {count}, and its task has only {len(problems)}."
        )
    return problems[:count]


def training_digest(task: Task, problems: list[Problem]) -> str:
    """A hash of the instruction and the problems that a model is trained on."""
    return digest([task.instruction, [problem.to_json() for problem in problems]])


def training_record(store: Path, entry: str) -> Path:
    """The pin that says how an entry of weights was trained, even in its absence."""
    return store / "pins" / f"{entry.replace('/', '-')}.json"


class FinetunedCheckpoint:
    """The weights of a model whose file has `finetune`. Their recipe names them.

    Attributes:
        model: The settings of the model, whose `id` is the base.
        revision: That of the base.
        task: The task that it is trained on.
        problems: The training problems.
        store: Where the weights are kept.
    """

    def __init__(
        self,
        model: ModelSettings,
        revision: str,
        task: Task,
        datasets: Path,
        store: Path,
    ) -> None:
        assert model.finetune is not None
        self.model = model
        self.settings = model.finetune
        self.revision = revision
        self.task = task
        self.problems = training_problems(task, datasets, model.finetune.problems)
        self.store = store

    @cached_property
    def entry(self) -> Entry:
        spec = {
            **self.settings.model_dump(exclude={"task"}),
            "model": self.model.public_id,
            "revision": self.revision,
            "template": self.model.template,
            "lessons": training_digest(self.task, self.problems),
            "version": VERSION,
        }
        return Entry.at(self.store, "weights", spec)

    @property
    def folder(self) -> Path:
        """The checkpoint, laid out as any other model's folder is."""
        return self.entry.folder / "model"

    @property
    def _pin(self) -> Path:
        return training_record(self.store, self.entry.name)

    def about(self) -> dict[str, Any] | None:
        """Say what was trained and how, even where the weights are not at hand."""
        return read_pin(self._pin)

    def require_unseen(self, task: str, problems: list[Problem]) -> None:
        """Stop if the model is to be scored on a problem that it is trained on."""
        seen = set(map(wording, self.problems))
        if repeats := [p.id for p in problems if wording(p) in seen]:
            raise StudyError(
                f"The model is fine-tuned on {len(repeats)} problems of "
                f"{task}, such as {repeats[0]!r}. Give finetune.task others."
            )

    def _train(self, progress: Progress) -> list[float]:
        from helpers.models.finetuning import finetune  # these import transformers
        from helpers.models.loading import LoadedModel

        model = self.model
        # Training needs all of the weights in memory.
        base = LoadedModel(
            model.id, self.revision, fluent=model.trained, memory_gb=math.inf
        )
        tokenizer = base.tokenizer
        require_options(tokenizer, model.template, model.public_id)
        options = self.task.instruction, model.template
        examples = []
        for problem in self.problems:
            prompt = question_ids(tokenizer, problem.prompt, *options)
            reply = reply_ids(tokenizer, problem, self.settings.reply)
            if len(prompt) + len(reply) >= base.context:
                raise StudyError(f"Problem {problem.id!r} does not fit the context.")
            examples.append((prompt, [*reply, tokenizer.eos_token_id]))
        random.Random(self.settings.seed).shuffle(examples)

        progress.begin("fine-tuning", math.ceil(len(examples) / self.settings.batch))
        resume = self.entry.folder / ".resume"
        losses = finetune(
            base.network, examples, self.settings, resume, lambda: progress.advance(1)
        )
        base.network.save_pretrained(self.folder)
        tokenizer.save_pretrained(self.folder)
        return losses

    def _make(self, progress: Progress) -> None:
        folder = self.entry.folder
        start = time.perf_counter()
        losses = self._train(progress)
        saved = sorted(self.folder.iterdir())
        receipt = {
            "files": {f"model/{path.name}": file_digest(path) for path in saved},
            "seconds": round(time.perf_counter() - start, 1),
            "losses": [round(loss, 4) for loss in losses],
            "hardware": environment.hardware(),
            "versions": environment.versions(),
            "commit": environment.commit(),
        }
        made = digest([file_digest(p) for p in saved if p.suffix == ".safetensors"])
        if (earlier := self.about()) and earlier["weights"] != made:
            raise StudyError(
                f"The model was trained before, and training it again gave "
                f"other weights than its stored traces came from. Copy "
                f"{self.entry.name} from where it was made, or change finetune.seed."
            )
        about = {key: value for key, value in receipt.items() if key != "files"}
        write_record(self._pin, {**about, "weights": made, "spec": self.entry.spec})
        write_record(self.entry.receipt_path(0), receipt)
        (folder / ".resume").unlink(missing_ok=True)

    def ensure(self, progress: Progress) -> None:
        """Train the weights, unless they are whole in the store."""
        self.entry.write_spec()
        with FileLock(self.entry.folder / ".lock"):
            self.entry.check()
            if self.entry.missing():
                self._make(progress)
