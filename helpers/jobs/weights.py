"""A fine-tuned model's weights: their place in the store, and how they are made."""

import math
import random
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from helpers.errors import StudyError
from helpers.files import digest, file_digest, read_pin, write_record
from helpers.jobs.progress import Progress
from helpers.models.configured import ConfiguredModel
from helpers.models.lessons import reply_ids
from helpers.models.text import question_ids
from helpers.results import provenance
from helpers.settings import Config, Finetune
from helpers.store import Entry
from helpers.tasks.load import load
from helpers.tasks.problem import Problem, wording

VERSION = 1  # raise it whenever the same settings would train other weights


def training_problems(config: Config, settings: Finetune) -> list[Problem]:
    """Give the problems that a model learns. They are the same for every seed."""
    task = config.tasks[settings.task]
    problems = load(task, config.datasets, settings.problems).problems
    if len(problems) < settings.problems:
        raise StudyError(
            f"finetune.problems is {settings.problems}, and {settings.task} has only "
            f"{len(problems)}."
        )
    return problems[: settings.problems]


def lessons_digest(config: Config, settings: Finetune) -> str:
    """Hash the problems and the instruction that a model is trained on."""
    problems = [problem.to_json() for problem in training_problems(config, settings)]
    return digest([config.tasks[settings.task].instruction, problems])


class Weights:
    """The weights of one model whose file has `finetune`. Their recipe names them."""

    def __init__(self, model: ConfiguredModel) -> None:
        assert model.settings.finetune is not None
        self.model = model
        self.config = model.config
        self.settings = model.settings.finetune

    @cached_property
    def entry(self) -> Entry:
        spec = {
            **self.settings.model_dump(exclude={"task"}),
            "model": self.model.settings.public_id,
            "revision": self.model.checkpoint.revision,
            "template": self.model.settings.template,
            "lessons": lessons_digest(self.config, self.settings),
            "version": VERSION,
        }
        return Entry.at(self.config.store, "weights", spec)

    @property
    def folder(self) -> Path:
        """The checkpoint, laid out as any other model's folder is."""
        return self.entry.folder / "model"

    @property
    def _pin(self) -> Path:
        return self.config.store / "pins" / f"weights-{self.entry.folder.name}.json"

    def about(self) -> dict[str, Any] | None:
        """Say what was trained and how, even where the weights are not at hand."""
        return read_pin(self._pin)

    def require_unseen(self, task: str, problems: list[Problem]) -> None:
        """Stop if the model is to be scored on a problem that it is trained on."""
        seen = set(map(wording, training_problems(self.config, self.settings)))
        if repeats := [p.id for p in problems if wording(p) in seen]:
            raise StudyError(
                f"{self.model.name} is fine-tuned on {len(repeats)} problems of "
                f"{task}, such as {repeats[0]!r}. Give finetune.task others."
            )

    def _train(self, progress: Progress) -> list[float]:
        from helpers.models.finetuning import finetune  # these import transformers
        from helpers.models.loading import Subject

        model = self.model.settings
        base = Subject(model.id, self.model.checkpoint.revision, fluent=model.trained)
        tokenizer = base.tokenizer
        options = self.config.tasks[self.settings.task].instruction, model.template
        examples = []
        for problem in training_problems(self.config, self.settings):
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
            "hardware": provenance.hardware(),
            "versions": provenance.versions(),
            "commit": provenance.commit(),
        }
        made = digest([file_digest(p) for p in saved if p.suffix == ".safetensors"])
        if (earlier := self.about()) and earlier["weights"] != made:
            raise StudyError(
                f"{self.model.name} was trained before, and training it again gave "
                f"other weights than its stored traces came from. Copy "
                f"{self.entry.name} from where it was made, or change finetune.seed."
            )
        about = {key: value for key, value in receipt.items() if key != "files"}
        write_record(self._pin, {**about, "weights": made, "spec": self.entry.spec})
        write_record(folder / "00000.json", receipt)
        (folder / ".resume").unlink(missing_ok=True)

    def ensure(self, progress: Progress) -> None:
        """Train the weights, unless they are whole in the store."""
        self.entry.write_spec()
        with FileLock(self.entry.folder / ".lock"):
            self.entry.check()
            if self.entry.missing():
                self._make(progress)
