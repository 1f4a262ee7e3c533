"""How a network's matrix products are computed: faster on a CPU, or more exactly."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from helpers.models.hooks import Network

HALVES = (torch.bfloat16, torch.float16)
LARGE = 2**16  # weights in a matrix; below this, calling oneDNN costs what it saves
DECODING_ROWS = range(4, 65)
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
PRODUCTS = {"linear", "addmm", "bmm", "_grouped_mm", "grouped_mm", "layer_norm"}


def _product(x: Tensor, weight: Tensor) -> Tensor:
    """The product x W' of x (..., inputs) and W (outputs, inputs)."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    rows = x.numel() // layer.in_features
    is_plain = x.is_cpu and x.dtype == layer.weight.dtype == torch.float32
    is_plain = is_plain and not torch.is_grad_enabled()
    if is_plain and rows in DECODING_ROWS:
        transposed = _product(layer.weight, x.reshape(rows, -1))
        output = transposed.T.contiguous().view(*x.shape[:-1], -1)
    elif is_plain and rows >= DECODING_ROWS.stop and HAS_AVX512:
        output = _product(x, layer.weight)
    else:
        return functional.linear(x, layer.weight, layer.bias)
    return output if layer.bias is None else output + layer.bias


def use_onednn(network: Network) -> None:
    """Send float32 products on the CPU to oneDNN where it beats MKL, the default.

    Both copy one operand into blocks, so with few rows it pays to compute W x' and copy
    x. And MKL leaves AVX-512 unused on AMD processors.
    """
    if torch.cuda.is_available() or not torch.backends.mkldnn.is_available():
        return
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= LARGE:
            # accelerate keeps an offloaded module's own forward under this name.
            name = "_old_forward" if hasattr(layer, "_hf_hook") else "forward"
            setattr(layer, name, partial(_linear, layer))


def _widened(value: Any) -> Any:
    is_half = isinstance(value, Tensor) and value.dtype in HALVES
    return value.float() if is_half else value


class _Float32(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable, _: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.embedding:
            return func(*args, **kwargs).float()
        if getattr(func, "__name__", None) in PRODUCTS:
            args = tuple(map(_widened, args))
            kwargs = {name: _widened(value) for name, value in kwargs.items()}
        return func(*args, **kwargs)


@contextmanager
def in_float32(network: Network) -> Iterator[None]:
    """Compute in float32, whatever the precision of the weights.

    Each matrix is widened only while it is used, so this fits wherever the network
    does. int8 products still round their inputs.
    """
    with ExitStack() as stack:
        if network.dtype in HALVES:
            stack.enter_context(_Float32())
            # The fused kernels of a mixture of experts round their inputs themselves.
            unfused = "_experts_implementation_internal", "eager"
            stack.enter_context(patch.object(network.config, *unfused))
            for part in network.modules():
                if hasattr(part, "compute_dtype"):  # nf4
                    stack.enter_context(
                        patch.object(part, "compute_dtype", torch.float32)
                    )
        yield
