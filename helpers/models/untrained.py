"""Replaces a network's weights with seeded random ones, as a control."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from helpers.models.architectures import architecture
from helpers.models.hooks import Network, device_of
from helpers.models.quantisation import bitsandbytes


class RandomWeights(Mapping[str, Tensor]):
    """One module's own random weights by name, drawn afresh whenever they are read."""

    def __init__(self, network: Network, part: nn.Module, seed: int) -> None:
        self.seed = seed
        self.device = device_of(part)
        self.dtype = network.dtype
        self.deviation = network.config.initializer_range
        self.norm_weight = architecture(network.config.model_type).norm_weight
        own = part.named_parameters(recurse=False)
        self.sizes = {name: tuple(weight.shape) for name, weight in own}
        if isinstance(part, nn.Linear):  # a quantised weight has another shape
            self.sizes["weight"] = part.out_features, part.in_features

    def __iter__(self) -> Iterator[str]:
        return iter(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, wanted: str) -> Tensor:
        seeded = torch.Generator(self.device).manual_seed(self.seed)
        for name, size in self.sizes.items():
            fresh = torch.empty(size, dtype=self.dtype, device=self.device)
            if name == "bias":
                fresh.zero_()
            elif fresh.ndim == 1:
                fresh.fill_(self.norm_weight)
            else:
                fresh.normal_(0, self.deviation, generator=seeded)
            if name == wanted:
                return fresh
        raise KeyError(wanted)


@torch.no_grad()
def reinitialise(network: Network) -> None:
    """Redraw the weights in place, so that a quantised or offloaded network fits."""
    bnb = bitsandbytes()
    seeds = {}  # tied embeddings take the seed of their last user
    parts = [part for part in network.modules() if list(part.parameters(False))]
    index = {part: number for number, part in enumerate(network.modules())}
    if network.config.tie_word_embeddings:
        seeds[network.get_input_embeddings()] = index[network.get_output_embeddings()]
    for part in parts:
        fresh = RandomWeights(network, part, seeds.get(part, index[part]))
        for name, weight in list(part.named_parameters(recurse=False)):
            if weight.is_meta:
                part._hf_hook.weights_map = fresh
                part._hf_hook.tied_params_map = None
            elif name == "weight" and isinstance(part, bnb.nn.Linear4bit):
                packed = bnb.nn.Params4bit(
                    fresh[name], False, quant_type="nf4", module=part
                )
                part.weight = packed.to(weight.device)
            elif name == "weight" and isinstance(part, bnb.nn.Linear8bitLt):
                packed = bnb.nn.Int8Params(fresh[name].cpu(), False)
                part.weight = packed.to(weight.device)
            else:
                weight.copy_(fresh[name])
