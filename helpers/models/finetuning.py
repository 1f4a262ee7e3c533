"""Fine-tunes a network with transformers' Trainer, and can go on after a crash.

The Trainer's own checkpoints are pickles, so the weights and the optimiser's moments
are saved here, as one safetensors file.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from helpers.errors import StudyError
from helpers.models.extraction import padded
from helpers.models.hooks import Network
from helpers.settings import Finetune

Example = tuple[list[int], list[int]]  # the ids of a prompt and of its reply
NO_LOSS = -100  # the label that transformers leaves out of the loss
WARM_UP = 0.05  # of the steps; the rate then falls in a line to zero
SAVE_SECONDS = 120
OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "AdamW": partial(torch.optim.AdamW, fused=True),
    "Adafactor": torch.optim.Adafactor,
}


def _batch(examples: list[Example]) -> dict[str, Tensor | int]:
    """Pad on the right, which needs no mask, and take the loss on the replies alone."""
    labels = [[NO_LOSS] * len(prompt) + reply for prompt, reply in examples]
    ids = padded(prompt + reply for prompt, reply in examples)
    first = min(len(prompt) for prompt, _ in examples) - 1  # predicts a reply's token
    return {
        "input_ids": ids,
        "labels": padded(labels, NO_LOSS)[:, first:],
        "logits_to_keep": ids.shape[1] - first,
    }


class _Resumable(TrainerCallback):
    """Holds all that changes in training, and saves it from time to time."""

    def __init__(
        self,
        weights: dict[str, Tensor],
        optimiser: torch.optim.Optimizer,
        path: Path,
        on_step: Callable[[], object],
    ) -> None:
        self.weights = weights
        self.optimiser = optimiser
        self.path = path
        self.on_step = on_step
        self.losses: list[float] = []  # one for each step so far
        self.saved = time.monotonic()

    @torch.no_grad()
    def restore(self) -> None:
        """Go back to the last save, if there was one."""
        if not self.path.exists():
            return
        tensors = load_file(self.path)
        self.losses = tensors.pop("losses").tolist()
        for name, weight in self.weights.items():
            weight.copy_(tensors.pop(name))
        state = self.optimiser.state_dict()
        for key, tensor in tensors.items():
            index, name = key.split("/")
            state["state"].setdefault(int(index), {})[name] = tensor
        self.optimiser.load_state_dict(state)

    def _save(self) -> None:
        tensors = {"losses": torch.tensor(self.losses), **self.weights}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors.update({f"{index}/{name}": x for name, x in moments.items()})
        unfinished = self.path.with_suffix(".partial")
        save_file(tensors, unfinished)
        unfinished.replace(self.path)
        self.saved = time.monotonic()

    def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
        if "loss" not in logs:  # the summary at the end
            return
        if not math.isfinite(logs["loss"]):
            raise StudyError("The loss is no longer finite. Lower finetune.rate.")
        self.losses.append(logs["loss"])
        if time.monotonic() - self.saved > SAVE_SECONDS:
            self._save()
        self.on_step()


def finetune(
    network: Network,
    examples: list[Example],
    settings: Finetune,
    resume: Path,
    on_step: Callable[[], object],
) -> list[float]:
    """Train all but the embeddings on each example once, and return each step's loss.

    Args:
        network: The base, in float32. It is changed in place.
        examples: In the order in which they are seen.
        settings: The batch, the rate and the optimiser.
        resume: The file that holds the state of an unfinished run.
        on_step: Is called after each step, those of an earlier run included.
    """
    network.requires_grad_(True)
    network.get_input_embeddings().requires_grad_(False)
    network.get_output_embeddings().requires_grad_(False)
    weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
    kind = OPTIMISERS[settings.optimiser]
    optimiser = kind(weights.values(), lr=settings.rate, weight_decay=0)
    state = _Resumable(weights, optimiser, resume, on_step)
    state.restore()
    done = len(state.losses)
    for _ in range(done):
        on_step()

    steps = math.ceil(len(examples) / settings.batch)

    def share_of_rate(step: int) -> float:
        return min((done + step + 1) / (WARM_UP * steps), 1 - (done + step) / steps)

    cuda = torch.cuda.is_available()
    arguments = TrainingArguments(
        output_dir=str(resume.parent),
        per_device_train_batch_size=settings.batch,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        seed=settings.seed,
        bf16=cuda,
        activation_checkpointing=cuda,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    if done < steps:
        trainer = Trainer(
            network,
            arguments,
            data_collator=_batch,
            train_dataset=examples[done * settings.batch :],
            optimizers=(optimiser, LambdaLR(optimiser, share_of_rate)),
            callbacks=[state],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return state.losses
