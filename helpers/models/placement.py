"""Where a network's weights are held: in memory as far as they fit, the rest on disk.

accelerate reads an offloaded module from the checkpoint's own files just before it
runs, and drops it afterwards, so the states equal those of a whole load.
"""

import math
from typing import Any

import torch
from torch import nn

from helpers.environment import GB, free_memory
from helpers.errors import StudyError
from helpers.models.architectures import WEIGHT_BYTES, block_parameters
from helpers.models.hooks import Network, blocks
from helpers.settings import Shape

QUANTISED = ("nf4", "int8")
FREE_SHARE = 0.85  # of free memory, for the weights. Activations need the rest.


def cards() -> list[int]:
    """The bytes of memory on each visible GPU."""
    count = torch.cuda.device_count()
    return [torch.cuda.get_device_properties(k).total_memory for k in range(count)]


def weight_budget(memory_gb: float | None, gpus: int | None = None) -> float:
    """The bytes of weights that may be held: as asked, or else most of what is free."""
    if memory_gb is not None:
        return memory_gb * GB
    return FREE_SHARE * (sum(cards()[:gpus]) or free_memory())


def require_memory(shape: Shape, precision: str, budget: float, source: str) -> None:
    """Stop if a budget cannot hold what must be in memory at once."""
    each = WEIGHT_BYTES[precision]
    in_blocks = block_parameters(shape) * each
    if precision in QUANTISED:
        least = in_blocks
        what = f"its blocks, since {precision} weights cannot be offloaded"
    else:
        least = max(in_blocks / shape.blocks, shape.vocab * shape.hidden * each)
        what = "one block or its embeddings at a time"
    if budget < least:
        raise StudyError(
            f"{source} needs at least {least / GB:.3g} GB of memory at {precision}, to "
            f"hold {what}. It has {budget / GB:.3g} GB: free some, or raise memory_gb."
        )


def _size(module: nn.Module, each: float) -> float:
    return each * sum(weight.numel() for weight in module.parameters())


def _cpu_map(empty: Network, each: float, budget: float) -> dict[str, str] | str:
    """Hold the parts in order while they fit, with room for the largest of the rest."""
    if _size(empty, each) <= budget:
        return "cpu"
    names = {module: name for name, module in empty.named_modules()}
    embeddings = empty.get_input_embeddings()
    head = empty.get_output_embeddings()
    small = [m for m in empty.base_model.children() if m is not blocks(empty)]
    placed = {names[module]: "cpu" for module in small}

    parts = [*(m for m in small if isinstance(m, nn.Embedding)), *blocks(empty)]
    for index, part in enumerate(parts):
        largest_left = max(_size(module, each) for module in [*parts[index:], head])
        budget -= _size(part, each)
        placed[names[part]] = "cpu" if budget >= largest_left else "disk"
    is_tied = head.weight is embeddings.weight
    placed[names[head]] = placed[names[embeddings]] if is_tied else "disk"
    return placed


def placement(
    empty: Network, precision: str, memory_gb: float | None
) -> dict[str, Any]:
    """The options of `from_pretrained` that place a network, given its empty copy."""
    if torch.cuda.is_available():
        if memory_gb in (None, math.inf):
            return {"device_map": "auto"}
        assert memory_gb is not None
        count = torch.cuda.device_count()
        limits = dict.fromkeys(range(count), int(memory_gb * GB / count))
        return {"device_map": "auto", "max_memory": limits}
    if precision in QUANTISED:
        return {"device_map": "cpu"}
    budget = weight_budget(memory_gb)
    return {"device_map": _cpu_map(empty, WEIGHT_BYTES[precision], budget)}
