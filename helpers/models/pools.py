"""The one table of pools: the ways of reducing a text's token states to one vector.

A pool picks some of a text's tokens, and its state is their mean. A text in which it
picks none has no state under that pool, and is never given another pool's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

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
        prompt: How many tokens the prompt has, with any chat template.
        trace: How many generated tokens follow it.
        cue: How many tokens of an added answer cue follow those.
        template: The positions of the tokens that a template or an instruction added,
            and of generated special tokens. They differ between models.
        words: For each marker word, the positions of its tokens in the trace.
        name: The problem's id, which seeds any random choice.
    """

    prompt: int
    trace: int = 0
    cue: int = 0
    template: Sequence[int] = ()
    words: dict[str, np.ndarray] = field(default_factory=dict)
    name: str = ""

    @property
    def end(self) -> np.ndarray:
        """The position of the last token of the prompt and trace."""
        return np.array([self.prompt + self.trace - 1])

    @cached_property
    def text(self) -> np.ndarray:
        """The positions of the problem's own words and of the trace."""
        return np.setdiff1d(np.arange(self.prompt + self.trace), self.template)

    @property
    def generated(self) -> np.ndarray:
        """The positions of the trace."""
        return self.text[self.text >= self.prompt]

    @property
    def markers(self) -> np.ndarray:
        """The positions of all the marker words."""
        return np.sort(np.concatenate([np.zeros(0, int), *self.words.values()]))


def _as_many_as_markers(tokens: Tokens) -> np.ndarray:
    """Draw other generated tokens, or any if most of the trace is markers."""
    count = len(tokens.markers)
    candidates = tokens.generated
    if 2 * count <= len(candidates):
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
        few_layers: Store it only at the model's few layers, to save disk.
        summed: Store the sum in place of the mean.
    """

    positions: Callable[[Tokens], np.ndarray]
    passes: tuple[str, ...] = ("replay",)
    without_outliers: bool = False
    few_layers: bool = False
    summed: bool = False

    def state(self, x: Tensor, positions: np.ndarray) -> Tensor:
        """Average the states x (tokens, hidden) at some positions. None give zeros."""
        picked = x[torch.as_tensor(positions, device=x.device)]
        if self.without_outliers and len(positions):
            weights = ordinary(picked).float()
            return weights @ picked / weights.sum().clamp(min=1)
        if self.summed:
            return picked.sum(0)
        return picked.sum(0) / max(1, len(positions))


def _quarter(number: int, tokens: Tokens) -> np.ndarray:
    return np.array_split(tokens.generated, 4)[number - 1]


POOLS = {
    "mean": Pool(lambda tokens: tokens.text, ("replay", "prompts", "worked")),
    "last": Pool(lambda tokens: tokens.end, ("replay", "prompts", "worked")),
    "ordinary": Pool(lambda tokens: tokens.text, without_outliers=True),
    "prompt": Pool(lambda tokens: tokens.text[tokens.text < tokens.prompt]),
    "trace": Pool(lambda tokens: tokens.generated),
    "thinking": Pool(lambda tokens: tokens.markers, ("replay", "worked")),
    "first_marker": Pool(lambda tokens: tokens.markers[:1], ("worked",)),
    # The "is" of the first "So Rex is", which the text has yet to complete.
    "first_verb": Pool(lambda tokens: tokens.markers[:1] + 2, ("worked",)),
    "random": Pool(_as_many_as_markers),
    "answer": Pool(lambda tokens: tokens.end + tokens.cue, ("prompts",)),
    **{
        f"quarter_{k}": Pool(partial(_quarter, k), few_layers=True)
        for k in (1, 2, 3, 4)
    },
}


def marker_pool(word: str) -> Pool:
    """The sum over one marker word's tokens, so that words can be combined."""
    return Pool(lambda tokens: tokens.words[word], few_layers=True, summed=True)


def pool(name: str) -> Pool:
    """Look a pool up by name."""
    if name not in POOLS:
        raise unknown("pool", name, POOLS)
    return POOLS[name]


def pools_of(pass_name: str) -> dict[str, Pool]:
    """The pools that a pass stores."""
    return {name: each for name, each in POOLS.items() if pass_name in each.passes}


def pool_plain_text(name: str, x: Tensor) -> Tensor:
    """Pool the states (tokens, hidden) of a text that has no trace."""
    chosen = pool(name)
    return chosen.state(x, chosen.positions(Tokens(len(x))))


class Pooler:
    """Pools some texts at any layer, and gathers the results as named arrays."""

    def __init__(
        self,
        pools: dict[str, Pool],
        texts: list[Tokens],
        few_layers: Sequence[int] = (),
    ) -> None:
        self.pools = pools
        self.few_layers = {str(layer) for layer in few_layers}
        self.positions = {
            name: [each.positions(tokens) for tokens in texts]
            for name, each in pools.items()
        }

    def _names(self, layer: str) -> list[str]:
        every = layer in self.few_layers
        return [
            name for name, each in self.pools.items() if every or not each.few_layers
        ]

    def states(self, layer: str, index: int, x: Tensor) -> Tensor:
        """Return every pool's state (pools, hidden) of one text at one layer."""
        return torch.stack(
            [
                self.pools[name].state(x, self.positions[name][index])
                for name in self._names(layer)
            ]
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
            for column, name in enumerate(self._names(layer)):
                arrays[f"{name}/{layer}"] = stacked[self.present(name), column]
        return arrays
