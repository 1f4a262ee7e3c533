"""Holds one model on the machine: its network or its server, and never both."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from helpers.errors import StudyError
from helpers.files import CannotWrite
from helpers.models.extraction import release_memory
from helpers.models.launcher import Launched, check_machine
from helpers.models.model import Model
from helpers.models.placement import cards, require_memory, weight_budget
from helpers.progress import Progress
from helpers.settings import Precision, Server

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel


CONTROL: dict[str, Any] = {"untrained": True, "fluent": False}


class CannotLoad(StudyError):
    """Weights that do not load or do not work, at one precision."""


class Runtime:
    """Loads a model, or starts its server, when a pass first needs that."""

    def __init__(self, model: Model, progress: Progress | None = None) -> None:
        self.model = model
        self.progress = progress or Progress()
        self.launched: Launched | None = None
        self._held: LoadedModel | None = None
        self._is_trained = False

    def base(self) -> "LoadedModel":
        """The checkpoint before any fine-tuning, with nothing loaded yet."""
        from helpers.models.loading import LoadedModel  # this imports transformers

        settings = self.model.settings
        machine = self.model.config.machine
        return LoadedModel(
            settings.id,
            self.model.checkpoint.revision,
            settings.precision,
            fluent=settings.trained,
            rope_base=settings.rope_base,
            batch_tokens=machine.batch_tokens,
            batch_traces=machine.batch_traces,
            memory_gb=machine.memory_gb,
        )

    def held(
        self, precision: Precision | None = None, untrained: bool = False
    ) -> "LoadedModel":
        """The model as a job needs it. Any other form of it is let go."""
        wanted = self.base()
        wanted = replace(wanted, precision=precision or wanted.precision)
        if untrained:
            wanted = replace(wanted, **CONTROL)
        elif finetuned := self.model.finetuned:
            self.train()
            # Its base was checked for fluency, which narrow training may have cost it.
            folder = str(finetuned.folder)
            wanted = replace(wanted, source=folder, revision=None, fluent=False)
        if untrained and self._held and replace(self._held, **CONTROL) == wanted:
            self._held.untrain()  # which saves loading the checkpoint again
        if self._held != wanted:
            self._held = wanted
            release_memory()
        return self._held

    def _require_gpu(self) -> None:
        config = self.model.config
        wants_gpu = config.costs.hardware != "CPU" and not config.rehearse
        if wants_gpu and not torch.cuda.is_available():
            raise CannotLoad(
                f"This study is for an {config.costs.hardware}, and torch sees no GPU. "
                "Check the driver, or pass costs.hardware=CPU to run without one."
            )

    def check_network(self, precision: Precision | None = None) -> None:
        """Stop, before any download, if this machine cannot hold the network."""
        self._require_gpu()
        settings = self.model.settings
        budget = weight_budget(self.model.config.machine.memory_gb, settings.gpus)
        precision = precision or settings.precision
        require_memory(self.model.shape, precision, budget, self.model.name)

    def check_server(self) -> None:
        """Stop, before any download, if this machine cannot start the server."""
        config = self.model.config
        assert config.serve is not None
        gpus = self.model.settings.gpus
        check_machine(config.serve, config.project, gpus, len(cards()))
        self._require_gpu()

    def train(self) -> None:
        """Fine-tune the model, if its file asks for that and the store lacks it."""
        if self.model.finetuned is None or self._is_trained:
            return
        self._require_gpu()
        try:
            self.model.finetuned.ensure(self.progress)
        except CannotWrite:
            raise
        except StudyError as error:
            raise CannotLoad(error) from error
        self._is_trained = True

    def load(
        self, precision: Precision | None = None, untrained: bool = False
    ) -> "LoadedModel":
        """Load the weights now, which keeps that out of the first shard's timing."""
        self.stop_server()
        self._require_gpu()
        held = self.held(precision, untrained)
        if not held.loaded:
            self.progress.begin("loading the weights")
        try:
            _ = held.network
        except StudyError as error:
            raise CannotLoad(error) from error
        return held

    def serve(self, server: Server, context: int) -> Server:
        """Start the server of `serve=` if it is not up, and return it with its url."""
        model = self.model
        config = model.config
        assert config.serve is not None
        if self.launched is None:
            self.check_server()
            self.held().unload()  # or the server would lack the memory
            release_memory()
            self.progress.begin(f"starting {server.launch}")
            fields = {
                "model": model.name,
                "id": model.settings.id,
                "revision": model.checkpoint.revision,
                "context": context,
                "gpus": model.settings.gpus,
            }
            log = config.layout.logs / f"server.{model.name}.log"
            self.launched = Launched(config.serve, config.project, fields, log)
        return server.model_copy(update={"url": f"{self.launched.address}/v1"})

    def stop_server(self) -> None:
        """Stop the server that this started, if there is one."""
        if self.launched:
            self.launched.stop()
            self.launched = None
