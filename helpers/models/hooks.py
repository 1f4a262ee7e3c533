"""Places in a network's forward pass, and hooks on them that always come off."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from helpers.errors import StudyError
from helpers.models.architectures import architecture

Network = Any  # a transformers model with a language-model head
Part = Literal["input", "residual", "attention", "mlp", "heads", "norm"]


@dataclass(frozen=True)
class Site:
    """A place in the forward pass.

    `input` and `residual` are a block's input and output, `heads` is the input of
    its attention projection, and `norm` is the output of the final norm.
    """

    part: Part
    layer: int = -1


def named_layers(layers: list[int]) -> dict[Site, str]:
    """Name the output of some blocks, and of the final norm, as the store does."""
    names = {Site("residual", layer): str(layer) for layer in layers}
    names[Site("norm")] = "norm"
    return names


def blocks(network: Network) -> nn.ModuleList:
    """Return the decoder blocks, in order."""
    family = architecture(network.config.model_type)
    return network.base_model.get_submodule(family.blocks)


def module(network: Network, site: Site) -> nn.Module:
    """Return the module whose input or output is at `site`."""
    family = architecture(network.config.model_type)
    if site.part == "norm":
        return network.base_model.get_submodule(family.norm)
    paths = {
        "input": "",
        "residual": "",
        "attention": family.attention,
        "heads": family.projection,
        "mlp": family.mlp,
    }
    return blocks(network)[site.layer].get_submodule(paths[site.part])


def device_of(part: nn.Module) -> torch.device:
    """Where a module, or a network's first module, computes, even if offloaded."""
    for each in part.modules():
        hook = getattr(each, "_hf_hook", None)
        if getattr(hook, "offload", False):
            return torch.device(hook.execution_device)  # type: ignore[union-attr]
        for weight in each.parameters(recurse=False):
            return weight.device
    raise ValueError("The module has no weights.")


def output_logits(network: Network, normed: Tensor) -> Tensor:
    """Turn states that have been through the final norm into the model's logits."""
    logits = network.lm_head(normed)
    if cap := getattr(network.config, "final_logit_softcapping", None):
        return cap * (logits / cap).tanh()
    return logits


Visitor = Callable[[Site, Tensor], Tensor | None]


def _hook(site: Site, visit: Visitor) -> Callable:
    def hook(_: nn.Module, inputs: tuple, output: Any = None) -> Any:
        value = inputs if output is None else output
        states = value[0] if isinstance(value, tuple) else value
        if states.ndim != 3:
            raise StudyError(f"{site} is not of shape (batch, tokens, hidden).")
        if (changed := visit(site, states)) is None:
            return None
        return (changed, *value[1:]) if isinstance(value, tuple) else changed

    return hook


@contextmanager
def hooked(network: Network, sites: Iterable[Site], visit: Visitor) -> Iterator[None]:
    """Call `visit` with the states at each site. What it returns replaces them."""
    with ExitStack() as stack:
        for site in sites:
            at = module(network, site)
            before = site.part in ("input", "heads")
            register = (
                at.register_forward_pre_hook if before else at.register_forward_hook
            )
            stack.enter_context(register(_hook(site, visit)))
        yield
