"""The one table of pools: the ways of reducing a text's token states to one vector.

A pool picks some of a text's tokens, and its state is their mean. A text in which it
picks none has no state under that pool, and is never given another pool's.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from helpers.analysis.tokens import ordinary
from helpers.errors import unknown
from helpers.files import digest


@dataclass(frozen=True)
class Tokens:
    """What is known of a text's tokens before a model reads them.

    Attributes:
        prompt: How many tokens the prompt has.
        trace: How many generated tokens follow it.
        cue: How many tokens of an added answer cue follow those.
        markers: The positions of the generated tokens that spell a marker word.
        name: The problem's id, which seeds any random choice.
    """

    prompt: int
    trace: int = 0
    cue: int = 0
    markers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    name: str = ""

    @property
    def text(self) -> np.ndarray:
        """The positions of the prompt and the trace."""
        return np.arange(self.prompt + self.trace)

    @property
    def generated(self) -> np.ndarray:
        """The positions of the trace."""
        return self.text[self.prompt :]


def _as_many_as_markers(tokens: Tokens) -> np.ndarray:
    """Draw other generated tokens, or any if most of the trace is markers."""
    count = len(tokens.markers)
    candidates = tokens.generated
    if 2 * count <= tokens.trace:
        candidates = np.setdiff1d(candidates, tokens.markers)
    rng = np.random.default_rng(int(digest(tokens.name)[:8], 16))
    return rng.choice(candidates, count, replace=False)


@dataclass(frozen=True)
class Pool:
    """One way of pooling.

    Attributes:
        positions: Picks the tokens.
        passes: The passes that store this pool.
        without_outliers: Also leave out the first token and those of huge norm.
    """

    positions: Callable[[Tokens], np.ndarray]
    passes: tuple[str, ...] = ("replay",)
    without_outliers: bool = False

    def state(self, x: Tensor, positions: np.ndarray) -> Tensor:
        """Average the states x (tokens, hidden) at some positions. None give zeros."""
        picked = x[torch.as_tensor(positions, device=x.device)]
        if self.without_outliers and len(positions):
            weights = ordinary(picked).float()
            return weights @ picked / weights.sum().clamp(min=1)
        return picked.sum(0) / max(1, len(positions))


POOLS = {
    "mean": Pool(lambda tokens: tokens.text, ("replay", "prompts")),
    "last": Pool(lambda tokens: tokens.text[-1:], ("replay", "prompts")),
    "ordinary": Pool(lambda tokens: tokens.text, without_outliers=True),
    "thinking": Pool(lambda tokens: tokens.markers),
    "random": Pool(_as_many_as_markers),
    "answer": Pool(lambda tokens: tokens.text[-1:] + tokens.cue, ("prompts",)),
}


def pool(name: str) -> Pool:
    """Look a pool up by name."""
    if name not in POOLS:
        raise unknown("pool", name, POOLS)
    return POOLS[name]


def pools_of(pass_name: str) -> list[str]:
    """List the pools that a pass stores."""
    return [name for name, each in POOLS.items() if pass_name in each.passes]


def pool_plain_text(name: str, x: Tensor) -> Tensor:
    """Pool the states (tokens, hidden) of a text that has no trace."""
    chosen = pool(name)
    return chosen.state(x, chosen.positions(Tokens(len(x))))


class Pooler:
    """Pools some texts at any layer, and gathers the results as named arrays."""

    def __init__(self, names: list[str], texts: list[Tokens]) -> None:
        self.positions = {
            name: [pool(name).positions(tokens) for tokens in texts] for name in names
        }

    def states(self, index: int, x: Tensor) -> Tensor:
        """Return every pool's state (pools, hidden) of one text at one layer."""
        return torch.stack(
            [pool(name).state(x, own[index]) for name, own in self.positions.items()]
        )

    def present(self, name: str) -> np.ndarray:
        """Say which texts have a state under a pool."""
        return np.array([len(own) > 0 for own in self.positions[name]], bool)

    def arrays(self, by_layer: dict[str, list[np.ndarray]]) -> dict[str, np.ndarray]:
        """Turn each layer's results of `states` into arrays named `<pool>/<layer>`."""
        arrays = {}
        for layer, texts in by_layer.items():
            if not texts:
                continue
            stacked = np.array(texts)
            for column, name in enumerate(self.positions):
                arrays[f"{name}/{layer}"] = stacked[self.present(name), column]
        return arrays
