"""Continuous batching for a transformers model.

Each running request owns one slot of a key-value cache, and a finished request
hands its slot to the next in line. transformers' own `generate_batch` shares one
random stream among requests and drops the repetition penalty, so its traces would
be neither reproducible nor as configured.
"""

import time
from collections import deque
from itertools import chain, islice, takewhile

import torch
from torch import Tensor

from helpers.environment import free_memory
from helpers.errors import StudyError
from helpers.models.extraction import batches, out_of_memory, padded, release_memory
from helpers.models.hooks import Network, device_of, output_logits
from helpers.models.loading import LoadedModel
from helpers.models.sampling import Listener, Request, choose, penalise
from helpers.models.slots import Slots, chunks
from helpers.settings import Sampling

HEADROOM = 128  # tokens added to every slot when one fills up
CACHE_SHARE = 0.7  # of the memory that is free once the weights are loaded
SHORTEST_SHARED = 32  # tokens; a shorter start that all prompts have is read each time
ADMITTED_SHARE = 1 / 16  # of the slots must be free, since a prefill holds up the rest
SORT_EVERY = 16  # steps
SORT_GAIN = 0.85  # the slots are sorted if attention would then read under this share
SAVE_SECONDS = 120  # how often the listener is given the unfinished requests


def _cache_tokens(network: Network) -> int:
    """How many tokens the cache may hold: most of the free memory."""
    config = network.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    usual_size = config.hidden_size // config.num_attention_heads
    size = getattr(config, "head_dim", None) or usual_size
    each = 2 * config.num_hidden_layers * heads * size * network.dtype.itemsize
    if device_of(network).type != "cuda":
        return int(CACHE_SHARE * free_memory()) // each
    release_memory()
    cards = {weight.device for weight in network.parameters() if weight.is_cuda}
    cards.add(device_of(network))
    free = min(torch.cuda.mem_get_info(card)[0] for card in cards) * len(cards)
    return int(CACHE_SHARE * free) // each


class Decoder:
    """Runs requests to their end. `running[k]` is the request in slot k."""

    def __init__(
        self, subject: LoadedModel, sampling: Sampling, listener: Listener | None = None
    ) -> None:
        self.subject = subject
        self.network = subject.network
        self.sampling = sampling
        self.listener = listener or Listener()
        self.width = subject.batch_rows or subject.batch_traces
        self.batch_tokens = subject.batch_tokens
        self.budget = _cache_tokens(self.network)
        self.slots = Slots(device_of(self.network))
        self.running: list[Request] = []
        self.waiting: deque[Request] = deque()
        self.steps = 0
        self.saved = time.monotonic()
        self.shared: list[int] = []  # the start that every prompt has

    def _logits(self, ids: Tensor, positions: Tensor, last: list[int]) -> Tensor:
        device = self.slots.device
        states = self.network.base_model(
            ids.to(device),
            position_ids=positions.to(device),
            use_cache=False,
            slots=self.slots,
        ).last_hidden_state
        logits = output_logits(self.network, states[range(len(ids)), last]).float()
        if not logits.sum().isfinite():
            raise StudyError(
                f"{self.subject.source} gives non-finite logits at "
                f"{self.subject.precision}."
            )
        return logits

    def _take(self, logits: Tensor, requests: list[Request]) -> None:
        """Append to each request its next token."""
        if (penalty := self.sampling.repetition_penalty) != 1:
            history = self.slots.history[self.slots.first :][: len(requests)]
            penalise(logits, history.to(logits.device), penalty)
        tokens = choose(logits, requests, self.sampling)[:, 0].tolist()
        self.listener.wrote(len(tokens))
        for request, token in zip(requests, tokens, strict=True):
            request.take(token, self.subject.stop_ids)
            if request.stop:
                self.listener.finished(request)

    def _make_room(self) -> None:
        """Fit the cache to the budget, sending the newest requests back if it must."""
        slots = self.slots
        pending = list(islice(chain(self.running, self.waiting), self.width))
        longest = max(request.length for request in pending)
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
        first = len(self.running)
        free = self.slots.count - first
        if free < min(len(self.waiting), ADMITTED_SHARE * self.slots.count):
            return
        fresh: list[Request] = []
        while self.waiting and len(fresh) < free:
            if self.waiting[0].length > self.slots.capacity:
                break
            fresh.append(self.waiting.popleft())
        skipped = len(self.shared)
        lengths = [request.length - skipped for request in fresh]
        groups = [
            [fresh[k] for k in batch] for batch in batches(lengths, self.batch_tokens)
        ]
        self.running += [request for group in groups for request in group]
        if groups and self.shared and not self.slots.prefix:
            self._prefill(first, [self.shared], 0)
            self.slots.keep_prefix(first, skipped)
        for group in groups:
            texts = [request.prompt + request.tokens for request in group]
            self._take(self._prefill(first, texts, skipped), group)
            first += len(group)

    def _prefill(self, first: int, texts: list[list[int]], skipped: int) -> Tensor:
        """Read texts, past their first tokens, into slots. Return the last logits."""
        self.slots.start_prefill(first, texts)
        ids = padded(text[skipped:] for text in texts)
        positions = skipped + torch.arange(ids.shape[1])[None]
        last = [len(text) - skipped - 1 for text in texts]
        return self._logits(ids, positions, last)

    def _sort(self) -> None:
        """Put the longest texts first, so that short ones are not padded to them."""
        lengths = [request.length for request in self.running]
        order = sorted(range(len(lengths)), key=lambda slot: -lengths[slot])

        def tokens_read(lengths: list[int]) -> int:
            return sum(c.tokens for c in chunks(lengths, self.slots.call_tokens))

        if tokens_read(sorted(lengths)[::-1]) < SORT_GAIN * tokens_read(lengths):
            self.slots.reorder(order, max(lengths))
            self.running = [self.running[slot] for slot in order]

    def _step(self) -> None:
        """Make one more token for every running request."""
        self.steps += 1
        if self.steps % SORT_EVERY == 0:
            self._sort()
        running = self.running
        lengths = [request.length for request in running]
        ids = torch.tensor([r.tokens[-1:] for r in running], device=self.slots.device)
        self.slots.start_step(lengths, ids)
        positions = torch.tensor(lengths)[:, None] - 1
        self._take(self._logits(ids, positions, [0] * len(running)), running)

    def _retire(self) -> None:
        """Fill each finished request's slot from the last, to keep slots packed."""
        for slot in reversed(range(len(self.running))):
            if self.running[slot].stop:
                last = self.running.pop()
                if slot < len(self.running):
                    self.running[slot] = last
                    self.slots.move(len(self.running), slot, last.length)

    def _save(self) -> None:
        """Hand over the running requests now and then, so that a stop loses little."""
        if time.monotonic() - self.saved >= SAVE_SECONDS:
            for request in self.running:
                self.listener.unfinished(request)
            self.saved = time.monotonic()

    def _advance(self) -> None:
        self._make_room()
        if self.running:
            self._step()
            self._retire()
        self._admit()
        self._retire()
        self._save()

    @torch.no_grad()
    def run(self, requests: list[Request]) -> None:
        """Generate into each request. Out of memory halves the batch and goes on."""
        self.waiting.extend(requests)
        if requests[1:] and not self.subject.batch_rows:
            # A prompt keeps its last token, whose logits choose the first new one.
            starts = zip(*(request.prompt[:-1] for request in requests), strict=False)
            same = takewhile(lambda column: len(set(column)) == 1, starts)
            shared = [column[0] for column in same]
            self.shared = shared if len(shared) >= SHORTEST_SHARED else []
        self.network.set_attn_implementation("slots")
        try:
            while self.waiting or self.running:
                if out_of_memory(self._advance):
                    if (width := min(self.width, self.slots.count)) <= 1:
                        raise StudyError("Out of memory while generating one trace.")
                    self.width = width // 2
                    self.batch_tokens //= 2
                    self._requeue(0)
                    self.slots = Slots(device_of(self.network))
                    release_memory()
        finally:
            self.network.set_attn_implementation(self.subject.architecture.kernel)
