"""Checks that the network which was loaded is the one that was asked for."""

import math
from pathlib import Path
from typing import Any

import torch
from transformers.utils import find_adapter_config_file

from helpers.errors import StudyError
from helpers.models.hooks import Network, blocks, device_of
from helpers.models.text import plain_ids
from helpers.settings import Precision

SENTENCE = "The sun rises in the east and sets in the west, so 12 + 30 = 42.\nThe end."
MAX_LOSS = 0.6  # on SENTENCE, as a share of the loss of a uniform guess
FLOATS = {torch.float32: "float32", torch.bfloat16: "bf16", torch.float16: "fp16"}


def refuse_adapter(source: str, revision: str | None) -> None:
    """Stop at a LoRA adapter, which would be left out of the weights that run."""
    if found := find_adapter_config_file(source, revision=revision):
        raise StudyError(
            f"{source} holds a LoRA adapter ({Path(found).name}). Merge it into its "
            "base with peft's `merge_and_unload`, save the result in a folder of its "
            "own, and use that folder."
        )


def saved_precision(config: Any) -> str | None:
    """The quantisation that a checkpoint was saved in, or None if it has none."""
    saved = getattr(config, "quantization_config", None)
    if not saved:
        return None
    if saved.get("load_in_4bit"):
        return saved.get("bnb_4bit_quant_type", "fp4")
    if saved.get("load_in_8bit"):
        return "int8"
    return saved.get("quant_method", "an unknown quantisation")


def precisions_in_use(network: Network) -> set[str]:
    """The precisions of the blocks' weight matrices, read from the weights."""
    found = set()
    for weight in blocks(network).parameters():
        if hasattr(weight, "quant_type"):
            found.add(weight.quant_type)
        elif weight.dtype == torch.int8:
            found.add("int8")
        elif weight.ndim > 1:
            found.add(FLOATS.get(weight.dtype, str(weight.dtype)))
    return found


def check_network(
    network: Network, missing: list[str], source: str, precision: Precision
) -> None:
    """Stop unless the network is whole, at `precision`, and free of hub kernels.

    Args:
        network: What transformers loaded.
        missing: The weights that it did not find in the checkpoint.
        source: The hub id or the folder, for the message.
        precision: What was asked for.
    """
    if missing:
        raise StudyError(f"{source} lacks weights such as {min(missing)}.")
    if network.use_kernels:
        raise StudyError(f"{source} was loaded with kernels from the hub.")
    if (found := precisions_in_use(network)) != {precision}:
        raise StudyError(
            f"{source} was asked for at {precision}, but its blocks were loaded at "
            f"{' and '.join(sorted(found))}."
        )


@torch.no_grad()
def check_fluency(network: Network, tokenizer: Any, name: str) -> None:
    """Stop unless the loss on a plain sentence is that of a trained model."""
    ids = torch.tensor([plain_ids(tokenizer, SENTENCE)], device=device_of(network))
    loss = network(ids, labels=ids).loss.item()
    if not loss < MAX_LOSS * math.log(network.config.vocab_size):
        raise StudyError(
            f"{name} has a loss of {loss:.1f} on a plain sentence, so its weights or "
            "tokenizer are broken."
        )


def check_round_trip(tokenizer: Any, source: str) -> None:
    """Stop unless decoding undoes encoding."""
    ids = tokenizer.encode(SENTENCE, add_special_tokens=False)
    if (text := tokenizer.decode(ids)) != SENTENCE:
        raise StudyError(f"The tokenizer of {source} turns {SENTENCE!r} into {text!r}.")
