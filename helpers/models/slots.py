"""A key-value cache with one slot for each running request, and attention over it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# One more call of the attention kernel costs about as much as reading so many tokens.
CALL_TOKENS = {"cpu": 512, "cuda": 32768}


@dataclass(frozen=True)
class Chunk:
    """Neighbouring slots that attend together, padded to the longest among them."""

    start: int
    stop: int
    longest: int

    @property
    def tokens(self) -> int:
        return (self.stop - self.start) * self.longest


def chunks(lengths: list[int], call_tokens: int) -> list[Chunk]:
    """Split the slots wherever the padding that this saves is worth another call."""
    longest_from = list(accumulate(reversed(lengths), max))[::-1]
    found = []
    start = 0
    for slot, longest in enumerate(longest_from):
        saved = (longest_from[start] - longest) * (len(lengths) - slot)
        if saved > call_tokens and 4 * longest < 3 * longest_from[start]:
            found.append(Chunk(start, slot, longest_from[start]))
            start = slot
    return [*found, Chunk(start, len(lengths), longest_from[start])]


class Slots:
    """The cache, (2, slots, heads, tokens, head size) for each block.

    Attributes:
        history: The ids in each slot (slots, tokens), for the repetition penalty. Past
            its end, a slot repeats an id that it already holds.
        prefix: For each block, the keys and values of the tokens with which every text
            starts (2, 1, heads, tokens, head size). A prefill then skips those tokens.
        first: The slot of the first row of the coming forward pass.
        positions: In a decoding step, where each row writes. None in a prefill.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.call_tokens = CALL_TOKENS.get(device.type, CALL_TOKENS["cuda"])
        self.layers: dict[int, Tensor] = {}
        self.prefix: dict[int, Tensor] = {}
        self.history = torch.zeros(0, 0, dtype=torch.long, device=device)
        self.count = 0
        self.capacity = 0
        self.first = 0
        self.positions: Tensor | None = None
        self._masks: dict[Chunk, Tensor] = {}

    def _grown(self, like: Tensor) -> Tensor:
        heads, _, size = like.shape[-3:]
        return like.new_zeros(2, self.count, heads, self.capacity, size)

    def resize(self, count: int, capacity: int) -> None:
        """Keep what fits, one block at a time so that memory does not double."""
        rows = min(count, self.count)
        tokens = min(capacity, self.capacity)
        self.count = count
        self.capacity = capacity
        for index in self.layers:
            new = self._grown(self.layers[index])
            new[:, :rows, :, :tokens] = self.layers[index][:, :rows, :, :tokens]
            self.layers[index] = new
        history = self.history.new_zeros(count, capacity)
        if rows:
            history[:rows] = self.history[:rows, :1]
            history[:rows, :tokens] = self.history[:rows, :tokens]
        self.history = history

    def move(self, source: int, slot: int, tokens: int) -> None:
        """Copy one request's cache to another slot."""
        self.history[slot] = self.history[source]
        for cache in self.layers.values():
            cache[:, slot, :, :tokens] = cache[:, source, :, :tokens]

    def reorder(self, order: list[int], tokens: int) -> None:
        """Put what is in slot `order[k]` in slot k."""
        self.history[: len(order)] = self.history[order]
        for cache in self.layers.values():
            used = cache[:, : len(order), :, :tokens]
            used.copy_(used[:, order])

    def keep_prefix(self, slot: int, tokens: int) -> None:
        """Take the first tokens of a slot as the start of every later text."""
        self.prefix = {
            layer: cache[:, slot : slot + 1, :, :tokens].clone()
            for layer, cache in self.layers.items()
        }

    def start_prefill(self, first: int, texts: list[list[int]]) -> None:
        """Assign these texts the slots from `first` on."""
        self.first = first
        self.positions = None
        for slot, ids in enumerate(texts, first):
            self.history[slot] = ids[0]
            self.history[slot, : len(ids)] = torch.tensor(ids)

    def start_step(self, lengths: list[int], newest: Tensor) -> None:
        """Add the newest id (rows, 1) to each slot, which brings it to its length."""
        self.first = 0
        self.positions = torch.tensor(lengths, device=self.device) - 1
        self.history.scatter_(1, self.positions[:, None], newest)
        places = torch.arange(max(lengths), device=self.device)
        sees = (places <= self.positions[:, None])[:, None, None]
        self._masks = {
            chunk: sees[chunk.start : chunk.stop, ..., : chunk.longest].contiguous()
            for chunk in chunks(lengths, self.call_tokens)
        }

    def attend(
        self,
        layer: int,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        scale: float,
        window: int | None,
        cap: float | None,
    ) -> Tensor:
        """Store the new keys and values, and attend.

        Args:
            layer: The block.
            q: The queries (rows, heads, tokens, head size).
            k: The new keys (rows, key heads, tokens, head size).
            v: The new values, shaped as the keys.
            scale: Multiplies the scores.
            window: How many of the latest tokens a query sees, if not all.
            cap: The soft limit on the scores, if there is one.
        """
        if layer not in self.layers:
            self.layers[layer] = self._grown(k)
        rows, heads, tokens, size = k.shape
        cache = self.layers[layer][:, self.first : self.first + rows]
        if self.positions is None:
            if self.prefix:
                start = self.prefix[layer].expand(-1, rows, -1, -1, -1)
                k = torch.cat([start[0], k], 2)
                v = torch.cat([start[1], v], 2)
                tokens = k.shape[2]
            cache[0, :, :, :tokens] = k
            cache[1, :, :, :tokens] = v
            return _prefill(q, k, v, scale, window, cap)

        positions = self.positions.to(k.device)
        each_row = torch.arange(rows, device=k.device)
        cache[0, each_row, :, positions] = k[:, :, 0]
        cache[1, each_row, :, positions] = v[:, :, 0]
        # The queries that share a key head stand in for a sequence: no key is copied.
        grouped = q.reshape(rows, heads, -1, size)
        mixed = []
        for chunk, mask in self._masks.items():
            own = slice(chunk.start, chunk.stop)
            keys, values = cache[:, own, :, : chunk.longest]
            mask = mask.to(k.device)
            if window and window < chunk.longest:
                places = torch.arange(chunk.longest, device=k.device)
                mask = mask & (places > positions[own, None] - window)[:, None, None]
            mixed.append(_masked(grouped[own], keys, values, mask, scale, cap))
        return torch.cat(mixed).reshape(q.shape)


def _masked(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: float, cap: float | None
) -> Tensor:
    """Attend under a boolean mask, with scores s capped as cap * tanh(s / cap)."""
    if not cap:
        return scaled_dot_product_attention(q, k, v, mask, scale=scale)
    scores = cap * (q @ k.mT * (scale / cap)).tanh()
    weights = scores.masked_fill(~mask, -torch.inf).softmax(-1, dtype=torch.float32)
    return weights.to(v.dtype) @ v


def _prefill(
    q: Tensor, k: Tensor, v: Tensor, scale: float, window: int | None, cap: float | None
) -> Tensor:
    """Attend causally within fresh prompts, whose last tokens the queries are."""
    tokens = k.shape[2]
    window = min(window or tokens, tokens)
    if window == tokens == q.shape[2] and not cap:
        return scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scale, enable_gqa=True
        )
    everything = torch.ones(tokens, tokens, dtype=torch.bool, device=k.device)
    mask = everything.tril().triu(1 - window)[-q.shape[2] :]
    sharing = q.shape[1] // k.shape[1]
    keys = k.repeat_interleave(sharing, 1)
    values = v.repeat_interleave(sharing, 1)
    return _masked(q, keys, values, mask, scale, cap)


def _attention(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    _: Any,
    *,
    slots: Slots,
    **options: Any,
) -> tuple[Tensor, None]:
    scale = options.get("scaling") or q.shape[-1] ** -0.5
    window = options.get("sliding_window")
    mixed = slots.attend(
        module.layer_idx, q, k, v, scale, window, options.get("softcap")
    )
    return mixed.transpose(1, 2), None


AttentionInterface.register("slots", _attention)
