"""Loads a tokenizer and weights at a precision, and checks that they work."""

import logging
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import Any, get_args
from unittest.mock import patch

import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    GenerationConfig,
)
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from helpers.errors import StudyError, one_line, unknown
from helpers.models import checks
from helpers.models.architectures import Architecture, architecture
from helpers.models.hooks import Network
from helpers.settings import Precision


@cache
def bitsandbytes() -> Any:
    """Imported without `get_kernel`, through which it would run code from the hub."""
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    with patch.object(import_module("kernels"), "get_kernel", None):
        return import_module("bitsandbytes")


def _options(precision: Precision) -> dict[str, Any]:
    """Quantised weights compute in half precision on CUDA, float32 on the CPU."""
    cuda = torch.cuda.is_available()
    halves = {"bf16": torch.bfloat16, "fp16": torch.float16}
    halves |= {"nf4": torch.bfloat16, "int8": torch.float16} if cuda else {}
    dtype = halves.get(precision, torch.float32)
    options = {"dtype": dtype, "device_map": "auto" if cuda else "cpu"}
    if precision in ("nf4", "int8"):
        bitsandbytes()
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_8bit=precision == "int8",
            load_in_4bit=precision == "nf4",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    return options


@torch.no_grad()
def reinitialise(network: Network) -> None:
    """Give a network seeded random weights in place, so a quantised one still fits."""
    bnb = bitsandbytes()
    norm_weight = architecture(network.config.model_type).norm_weight
    for index, part in enumerate(network.modules()):
        quantised = isinstance(part, bnb.nn.Linear4bit | bnb.nn.Linear8bitLt)
        seeded = None
        for name, weight in list(part.named_parameters(recurse=False)):
            if name == "bias":
                weight.zero_()
                continue
            if weight.ndim == 1:
                weight.fill_(norm_weight)
                continue
            seeded = seeded or torch.Generator(weight.device).manual_seed(index)
            size = (part.out_features, part.in_features) if quantised else weight.shape
            fresh = torch.empty(size, dtype=network.dtype, device=weight.device)
            fresh.normal_(0, network.config.initializer_range, generator=seeded)
            if isinstance(part, bnb.nn.Linear4bit):
                packed = bnb.nn.Params4bit(fresh, False, quant_type="nf4", module=part)
                part.weight = packed.to(weight.device)
            elif quantised:
                part.weight = bnb.nn.Int8Params(fresh.cpu(), False).to(weight.device)
            else:
                weight.copy_(fresh)


@dataclass
class Subject:
    """A model under study. Its tokenizer and weights each load on first use.

    Attributes:
        source: A hub id or a folder.
        revision: The hub revision.
        precision: Of the weights.
        untrained: Replace the weights with seeded random ones, as a control.
        fluent: Stop unless the loss on a fixed sentence is that of a trained model.
        rope_base: A rotary base to use in place of the checkpoint's.
        batch_tokens: The most tokens in one forward pass, unless one text has more.
        batch_traces: The most traces generated at once.
    """

    source: str
    revision: str | None = None
    precision: Precision = "float32"
    untrained: bool = False
    fluent: bool = False
    rope_base: float | None = None
    batch_tokens: int = field(default=2048, compare=False)  # shrinks if memory runs out
    batch_traces: int = 64

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            raise unknown("precision", self.precision, get_args(Precision))

    def _load(self, loader: Any, **options: Any) -> Any:
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        try:
            return loader.from_pretrained(
                self.source, revision=self.revision, trust_remote_code=False, **options
            )
        except Exception as error:  # each file format has its own family of errors
            raise StudyError(f"Cannot load {self.source}: {one_line(error)}") from error

    @cached_property
    def config(self) -> Any:
        checks.refuse_adapter(self.source, self.revision)
        config = self._load(AutoConfig)
        architecture(config.model_type, self.source)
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
        return self.config.max_position_embeddings

    @property
    def batch_rows(self) -> int | None:
        """In int8 a row's result depends on the rows beside it, so each goes alone."""
        return 1 if self.precision == "int8" else None

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._load(AutoTokenizer, config=self.config)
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

    def unload(self) -> None:
        """Let go of the weights, which load again on their next use."""
        vars(self).pop("network", None)

    @cached_property
    def network(self) -> Network:
        # transformers would keep the saved quantisation, whatever was asked for.
        if (saved := checks.saved_precision(self.config)) not in (None, self.precision):
            raise StudyError(
                f"{self.source} was saved in {saved}, so it cannot run at "
                f"{self.precision}. Use the checkpoint that it was quantised from."
            )
        # cuDNN plans afresh for each key length, which changes at every decoding step.
        torch.backends.cuda.enable_cudnn_sdp(False)
        network, report = self._load(
            AutoModelForCausalLM,
            config=self.config,
            attn_implementation=self.architecture.kernel,
            use_safetensors=True,
            use_kernels=False,  # or on CUDA it would fetch code from the hub
            output_loading_info=True,
            **_options(self.precision),
        )
        checks.check_network(
            network, report["missing_keys"], self.source, self.precision
        )
        network.eval().requires_grad_(False)
        if self.untrained:
            reinitialise(network)
        if self.fluent:
            name = f"{self.source} at {self.precision}"
            checks.check_fluency(network, self.tokenizer, name)
        return network
