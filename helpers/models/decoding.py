"""Continuous batching for a transformers model.

Each running request owns one slot of a key-value cache, and a finished request
hands its slot to the next in line. transformers' own `generate_batch` shares one
random stream among requests and drops the repetition penalty, so its traces would
be neither reproducible nor as configured.
"""

from collections import deque
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from helpers.errors import StudyError
from helpers.models.extraction import batches, out_of_memory, padded, release_memory
from helpers.models.hooks import Network, output_logits
from helpers.models.loading import Subject
from helpers.models.sampling import Request, choose
from helpers.settings import Sampling

HEADROOM = 128  # tokens added to every slot when one fills up
CPU_CACHE_BYTES = 4 * 1024**3


class Slots:
    """The cache, (2, slots, heads, tokens, head size) for each block.

    Attributes:
        first: The slot of the first row of the coming forward pass.
        positions: In a decoding step, where each row writes; None in a prefill.
    """

    def __init__(self) -> None:
        self.layers: dict[int, Tensor] = {}
        self.count = self.capacity = self.first = self.longest = 0
        self.positions: Tensor | None = None
        self.mask: Tensor | None = None

    def _grown(self, like: Tensor) -> Tensor:
        heads, _, size = like.shape[-3:]
        return like.new_zeros(2, self.count, heads, self.capacity, size)

    def resize(self, count: int, capacity: int) -> None:
        """Keep what fits, one block at a time so that memory does not double."""
        rows, tokens = min(count, self.count), min(capacity, self.capacity)
        self.count, self.capacity = count, capacity
        for index in self.layers:
            new = self._grown(self.layers[index])
            new[:, :rows, :, :tokens] = self.layers[index][:, :rows, :, :tokens]
            self.layers[index] = new

    def move(self, source: int, slot: int, tokens: int) -> None:
        """Copy one request's cache to another slot."""
        for cache in self.layers.values():
            cache[:, slot, :, :tokens] = cache[:, source, :, :tokens]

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
        if self.positions is None or self.mask is None:
            cache[0, :, :, :tokens] = k
            cache[1, :, :, :tokens] = v
            return _prefill(q, k, v, scale, window, cap)

        positions = self.positions.to(k.device)
        each_row = torch.arange(rows, device=k.device)
        cache[0, each_row, :, positions] = k[:, :, 0]
        cache[1, each_row, :, positions] = v[:, :, 0]
        keys, values = cache[:, :, :, : self.longest]
        mask = self.mask.to(k.device)
        if window and window < self.longest:
            seen = torch.arange(self.longest, device=k.device)
            mask = mask & (seen > positions[:, None] - window)[:, None, None]
        # The queries that share a key head stand in for a sequence: no key is copied.
        grouped = q.reshape(rows, heads, -1, size)
        return _masked(grouped, keys, values, mask, scale, cap).reshape(q.shape)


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
    """Attend causally within fresh prompts."""
    tokens = k.shape[2]
    window = min(window or tokens, tokens)
    if window == tokens and not cap:
        return scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scale, enable_gqa=True
        )
    everything = torch.ones(tokens, tokens, dtype=torch.bool, device=k.device)
    mask = everything.tril().triu(1 - window)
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


def _cache_tokens(network: Network) -> int:
    """How many tokens the cache may hold: most of the free GPU memory."""
    config = network.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    usual_size = config.hidden_size // config.num_attention_heads
    size = getattr(config, "head_dim", None) or usual_size
    each = 2 * config.num_hidden_layers * heads * size * network.dtype.itemsize
    if network.device.type != "cuda":
        return CPU_CACHE_BYTES // each
    release_memory()
    cards = {weight.device for weight in network.parameters()}
    free = min(torch.cuda.mem_get_info(card)[0] for card in cards) * len(cards)
    return int(0.7 * free) // each


class Decoder:
    """Runs requests to their end. `running[k]` is the request in slot k."""

    def __init__(self, subject: Subject, sampling: Sampling) -> None:
        self.subject, self.network, self.sampling = subject, subject.network, sampling
        self.width = subject.batch_rows or subject.batch_traces
        self.batch_tokens, self.budget = (
            subject.batch_tokens,
            _cache_tokens(self.network),
        )
        self.slots, self.running = Slots(), list[Request]()
        self.waiting: deque[Request] = deque()

    def _forward(self, ids: Tensor, positions: Tensor, last: list[int]) -> Tensor:
        device = self.network.device
        states = self.network.base_model(
            ids.to(device),
            position_ids=positions.to(device),
            use_cache=False,
            slots=self.slots,
        ).last_hidden_state
        logits = output_logits(self.network, states[range(len(ids)), last])
        if not logits.isfinite().all():
            raise StudyError(
                f"{self.subject.source} gives non-finite logits at "
                f"{self.subject.precision}."
            )
        return logits

    def _make_room(self) -> None:
        """Fit the cache to the budget, sending the newest requests back if it must."""
        pending = [*self.running, *self.waiting][: self.width]
        slots, longest = self.slots, max(request.length for request in pending)
        if longest <= slots.capacity and len(pending) <= slots.count:
            return
        while pending[1:] and len(pending) * (longest + HEADROOM) > self.budget:
            pending.pop()
            longest = max(request.length for request in pending)
        self._requeue(len(pending))
        if longest > slots.capacity or len(pending) != slots.count:
            slots.resize(len(pending), longest + HEADROOM)

    def _requeue(self, keep: int) -> None:
        while len(self.running) > keep:
            if (request := self.running.pop()).stop is None:
                self.waiting.appendleft(request)

    def _admit(self) -> None:
        """Prefill as many waiting requests as there are free slots."""
        slots, fresh = self.slots, list[Request]()
        slots.first, slots.positions = len(self.running), None
        while self.waiting and slots.first + len(fresh) < slots.count:
            if self.waiting[0].length > slots.capacity:
                break
            fresh.append(self.waiting.popleft())
        lengths = [request.length for request in fresh]
        groups = [
            [fresh[k] for k in batch] for batch in batches(lengths, self.batch_tokens)
        ]
        self.running += [request for group in groups for request in group]
        for group in groups:
            ids = padded([request.prompt + request.tokens for request in group])
            last = [request.length - 1 for request in group]
            self._take(
                self._forward(ids, torch.arange(ids.shape[1])[None], last), group
            )
            slots.first += len(group)

    def _step(self) -> None:
        """One more token for every running request."""
        slots, running = self.slots, self.running
        positions = torch.tensor([request.length - 1 for request in running])
        slots.first, slots.longest = 0, int(positions.max()) + 1
        slots.positions = positions.to(self.network.device)
        seen = torch.arange(slots.longest, device=self.network.device)
        slots.mask = (seen <= slots.positions[:, None])[:, None, None]
        ids = torch.tensor([request.tokens[-1:] for request in running])
        self._take(self._forward(ids, positions[:, None], [0] * len(running)), running)

    def _take(self, logits: Tensor, requests: list[Request]) -> None:
        tokens = choose(logits, requests, self.sampling)
        for request, token in zip(requests, tokens, strict=True):
            request.take(token, self.subject.stop_ids)

    def _retire(self) -> None:
        """Fill each finished request's slot from the last, to keep slots packed."""
        for slot in reversed(range(len(self.running))):
            if self.running[slot].stop:
                last = self.running.pop()
                if slot < len(self.running):
                    self.running[slot] = last
                    self.slots.move(len(self.running), slot, last.length)

    def _advance(self) -> None:
        self._make_room()
        if self.running:
            self._step()
            self._retire()
        self._admit()
        self._retire()

    @torch.no_grad()
    def run(self, requests: list[Request]) -> None:
        """Generate into each request. Out of memory halves the batch and goes on."""
        self.waiting.extend(requests)
        self.network.set_attn_implementation("slots")
        try:
            while self.waiting or self.running:
                if out_of_memory(self._advance):
                    if (width := min(self.width, self.slots.count)) <= 1:
                        raise StudyError("Out of memory while generating one trace.")
                    self.width, self.batch_tokens = width // 2, self.batch_tokens // 2
                    self._requeue(0)
                    self.slots = Slots()
                    release_memory()
        finally:
            self.network.set_attn_implementation(self.subject.architecture.kernel)
