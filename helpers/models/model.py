"""A model as one study uses it: its settings, its checkpoint and its layers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from helpers.models.checkpoints import Checkpoint, pin
from helpers.models.finetuned import FinetunedCheckpoint
from helpers.settings import Config, ModelSettings, Shape

LATE_SHARE = 6  # the late blocks are the last sixth


@dataclass
class Model:
    """What is known of a model without loading its weights."""

    config: Config
    name: str

    @property
    def settings(self) -> ModelSettings:
        return self.config.models[self.name]

    @property
    def label(self) -> str:
        return self.settings.label or self.name

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return pin(self.config.store, self.settings)

    @cached_property
    def shape(self) -> Shape:
        return self.checkpoint.shape

    @cached_property
    def finetuned(self) -> FinetunedCheckpoint | None:
        """The weights that are trained from the checkpoint, if its file asks."""
        if self.settings.finetune is None:
            return None
        config = self.config
        task = config.tasks[self.settings.finetune.task]
        revision = self.checkpoint.revision
        return FinetunedCheckpoint(
            self.settings, revision, task, config.datasets, config.store
        )

    @property
    def layers(self) -> list[int]:
        """The blocks whose output is read."""
        return self.settings.layer_set(self.shape.blocks)

    def layer_at(self, share: float) -> int:
        """Return the layer, short of the last, that is nearest a share of the depth."""
        *others, final = self.layers
        return min(others or [final], key=lambda layer: abs(layer - share * final))

    @property
    def few_layers(self) -> list[int]:
        """An even spread of `study.few_layers` layers that ends at the last block."""
        count = self.config.study.few_layers
        spread = {self.layer_at(step / count) for step in range(1, count)}
        return sorted({*spread, self.layers[-1]})

    @property
    def late_layers(self) -> list[int]:
        """The last sixth of the blocks, and at least three."""
        count = max(3, math.ceil(self.shape.blocks / LATE_SHARE))
        return list(range(self.shape.blocks))[-count:]

    @property
    def sampling(self) -> dict[str, Any]:
        """The decoding settings, under the lower of the two token limits."""
        sampling = self.settings.sampling.model_dump()
        study_limit = self.config.study.max_new_tokens
        sampling["max_new_tokens"] = min(sampling["max_new_tokens"], study_limit)
        return sampling
