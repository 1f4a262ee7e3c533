"""What each precision means to transformers and bitsandbytes."""

import logging
from functools import cache
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from transformers import BitsAndBytesConfig

from helpers.settings import Precision


@cache
def bitsandbytes() -> Any:
    """Imported without `get_kernel`, through which it would run code from the hub."""
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    with patch.object(import_module("kernels"), "get_kernel", None):
        return import_module("bitsandbytes")


def precision_options(precision: Precision) -> dict[str, Any]:
    """Quantised weights compute in half precision on CUDA, float32 on the CPU."""
    cuda = torch.cuda.is_available()
    halves = {"bf16": torch.bfloat16, "fp16": torch.float16}
    if cuda:
        halves.update(nf4=torch.bfloat16, int8=torch.float16)
    dtype = halves.get(precision, torch.float32)
    options: dict[str, Any] = {"dtype": dtype}
    if precision in ("nf4", "int8"):
        bitsandbytes()
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_8bit=precision == "int8",
            load_in_4bit=precision == "nf4",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    return options
