"""Loads a tokenizer and weights at a precision, and checks that they work."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any, get_args

import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
)
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from helpers.environment import cores
from helpers.errors import StudyError, one_line, unknown
from helpers.models import checks
from helpers.models.architectures import Architecture, architecture
from helpers.models.arithmetic import use_onednn
from helpers.models.checkpoints import shape_of
from helpers.models.hooks import Network
from helpers.models.placement import placement, require_memory, weight_budget
from helpers.models.quantisation import precision_options
from helpers.models.untrained import reinitialise
from helpers.settings import Precision

# A multimodal wrapper keeps the weights of its text blocks under these names.
TEXT_WEIGHTS = {r"^language_model\.": "", r"^model\.language_model\.": "model."}


@dataclass
class LoadedModel:
    """A checkpoint at one precision. Its tokenizer and network load on first use.

    Attributes:
        source: A hub id or a folder.
        revision: The hub revision.
        precision: Of the weights.
        untrained: Replace the weights with seeded random ones, as a control.
        fluent: Stop unless the loss on a fixed sentence is that of a trained model.
        rope_base: A rotary base to use in place of the checkpoint's.
        batch_tokens: The most tokens in one forward pass, unless one text has more.
        batch_traces: The most traces generated at once.
        memory_gb: The most of the weights to hold in memory. By default, what is free.
    """

    source: str
    revision: str | None = None
    precision: Precision = "float32"
    untrained: bool = False
    fluent: bool = False
    rope_base: float | None = None
    batch_tokens: int = field(default=2048, compare=False)  # shrinks if memory runs out
    batch_traces: int = 64
    memory_gb: float | None = None

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            raise unknown("precision", self.precision, get_args(Precision))

    def _load(self, loader: Any, **options: Any) -> Any:
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        logging.getLogger("accelerate").setLevel(logging.ERROR)  # warns of offloading
        try:
            return loader.from_pretrained(
                self.source, revision=self.revision, trust_remote_code=False, **options
            )
        except Exception as error:  # each file format has its own family of errors
            raise StudyError(f"Cannot load {self.source}: {one_line(error)}") from error

    @cached_property
    def _saved_config(self) -> Any:
        checks.refuse_adapter(self.source, self.revision)
        config = self._load(AutoConfig)
        architecture(getattr(config, "text_config", config).model_type, self.source)
        return config

    @cached_property
    def config(self) -> Any:
        """The transformers config, or that of the text blocks of a wrapper."""
        config = getattr(self._saved_config, "text_config", self._saved_config)
        if self.rope_base:
            if "rope_theta" not in (getattr(config, "rope_parameters", None) or {}):
                raise StudyError(f"{self.source} has no single rotary base to replace.")
            config.rope_parameters["rope_theta"] = self.rope_base
        return config

    @property
    def architecture(self) -> Architecture:
        return architecture(self.config.model_type)

    @property
    def context(self) -> int:
        """The most tokens that the model can read.

        Past its original length, LongRoPE changes the frequencies of a whole batch, so
        one text's states would depend on the texts beside it.
        """
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            return rope["original_max_position_embeddings"]
        stated = self.config.max_position_embeddings
        if rope.get("rope_type") == "yarn":
            original = rope.get("original_max_position_embeddings") or stated
            return max(stated, int(original * (rope.get("factor") or 1)))
        return stated

    def require_embeddings(self, ids: Sequence[int], name: str) -> None:
        """Stop at a token that was added to the tokenizer and not to the weights."""
        if len(ids) and (largest := int(max(ids))) >= self.config.vocab_size:
            token = self.tokenizer.convert_ids_to_tokens(largest)
            raise StudyError(
                f"{name} has the token {token!r} (id {largest}), for which "
                f"{self.source} has no embedding: it has only {self.config.vocab_size}."
            )

    @property
    def batch_rows(self) -> int | None:
        """In int8 a row's result depends on the rows beside it, so each goes alone."""
        return 1 if self.precision == "int8" else None

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._load(AutoTokenizer, config=self._saved_config)
        checks.check_round_trip(tokenizer, self.source)
        # transformers 5 drops this flag, through which the R1 distills ask for their
        # start token.
        saved = get_tokenizer_config(self.source, revision=self.revision)
        has_start = tokenizer.encode("a")[0] == tokenizer.bos_token_id
        if saved.get("add_bos_token") and not has_start:
            tokenizer.add_bos_token = True
        return tokenizer

    @cached_property
    def stop_ids(self) -> set[int]:
        """End-of-text tokens: the only thing taken from the generation config."""
        try:
            ends = self._load(GenerationConfig).eos_token_id
        except StudyError:  # a checkpoint need not have one
            ends = self.config.eos_token_id
        listed = ends if isinstance(ends, list) else [ends]
        return {*listed, self.tokenizer.eos_token_id} - {None}

    @property
    def loaded(self) -> bool:
        return "network" in vars(self)

    def untrain(self) -> None:
        """Become the untrained control, in place."""
        if self.loaded and not self.untrained:
            reinitialise(self.network)
        self.untrained = True
        self.fluent = False

    def unload(self) -> None:
        """Let go of the weights, which load again on their next use."""
        vars(self).pop("network", None)

    @cached_property
    def _scratch(self) -> TemporaryDirectory:
        """For offloaded weights that cannot be read in place, as merged experts."""
        return TemporaryDirectory()

    def _options(self) -> dict[str, Any]:
        """The precision and the placement, checked before any weights are fetched."""
        shape = shape_of(self.source, self.config.to_dict())
        budget = weight_budget(self.memory_gb)
        require_memory(shape, self.precision, budget, self.source)
        with torch.device("meta"):
            empty = AutoModelForCausalLM.from_config(deepcopy(self.config))
        options = precision_options(self.precision)
        options.update(placement(empty, self.precision, self.memory_gb))
        if options["device_map"] != "cpu":
            options["offload_folder"] = self._scratch.name
        if self.config is not self._saved_config:
            options["key_mapping"] = TEXT_WEIGHTS
        return options

    @cached_property
    def network(self) -> Network:
        # transformers would keep the saved quantisation, whatever was asked for.
        saved = checks.saved_precision(self._saved_config)
        if saved not in (None, self.precision):
            raise StudyError(
                f"{self.source} was saved in {saved}, so it cannot run at "
                f"{self.precision}. Use the checkpoint that it was quantised from."
            )
        torch.set_num_threads(min(torch.get_num_threads(), cores()))
        # cuDNN plans afresh for each key length, which changes at every decoding step.
        torch.backends.cuda.enable_cudnn_sdp(False)
        network, report = self._load(
            AutoModelForCausalLM,
            config=self.config,
            attn_implementation=self.architecture.kernel,
            use_safetensors=True,
            use_kernels=False,  # or on CUDA it would fetch code from the hub
            output_loading_info=True,
            **self._options(),
        )
        checks.check_network(
            network, report["missing_keys"], self.source, self.precision
        )
        network.eval().requires_grad_(False)
        use_onednn(network)
        if self.untrained:
            reinitialise(network)
        if self.fluent:
            name = f"{self.source} at {self.precision}"
            checks.check_fluency(network, self.tokenizer, name)
        return network
