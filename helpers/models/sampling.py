"""Requests for text, and the choice of each next token."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from helpers.progress import ignore
from helpers.settings import Sampling

FIRST_LOOK = 64  # of the likeliest tokens, which nearly always hold the choice
WIDENING = 32


@dataclass
class Request:
    """A prompt, and what has been generated for it so far.

    Attributes:
        prompt: The ids of the prompt.
        limit: The most tokens in all, those that it already has included.
        seed: Sets its random numbers.
        tokens: The ids so far, without the end-of-text token.
        stop: Why it stopped: `end`, `length`, `too_long` or `refused`.
        name: What messages call it.
        refusal: What a server said in refusing it.
        server: The version of the server that answered it.
    """

    prompt: list[int]
    limit: int
    seed: int
    tokens: list[int] = field(default_factory=list)
    stop: str | None = None
    name: str = ""
    refusal: str = ""
    server: str = field(default="", compare=False)

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.tokens)

    def take(self, token: int, stop_ids: set[int]) -> None:
        """Add one sampled token, and stop if it is the last."""
        if token in stop_ids:
            self.stop = "end"
            return
        self.tokens.append(token)
        if len(self.tokens) >= self.limit:
            self.stop = "length"


@dataclass(frozen=True)
class Listener:
    """What is told of the work as it goes.

    Attributes:
        finished: Gets each request as it stops.
        wrote: Gets each count of new tokens.
        unfinished: Gets a request that has new tokens, and has not stopped.
    """

    finished: Callable[[Request], object] = ignore
    wrote: Callable[[int], object] = ignore
    unfinished: Callable[[Request], object] = ignore


def penalise(logits: Tensor, history: Tensor, penalty: float) -> Tensor:
    """Lower, in place, the logits of the ids in each row's history (rows, tokens)."""
    seen = logits.gather(1, history)
    lowered = torch.where(seen > 0, seen / penalty, seen * penalty)
    return logits.scatter_(1, history, lowered)


def _pick(probability: Tensor, draws: Tensor, top_p: float) -> Tensor:
    """The place that each draw falls on, among probabilities in falling order."""
    total = (probability * (probability.cumsum(1) - probability < top_p)).cumsum(1)
    return torch.searchsorted(total, draws * total[:, -1:])


def _from_nucleus(
    probabilities: Tensor, draws: Tensor, top_p: float, width: int
) -> Tensor:
    """Choose as if all tokens were sorted, and sort only as many as each row needs."""
    vocab = probabilities.shape[1]
    probability, tokens = probabilities.topk(min(width, vocab))
    if width >= vocab:
        return tokens.gather(1, _pick(probability, draws, top_p))
    total = probability.cumsum(1)
    if top_p < 1:
        places = _pick(probability, draws, top_p)
        beyond = total[:, -1] < top_p
    else:
        places = torch.searchsorted(total, draws)
        beyond = places[:, 0] == width
    chosen = tokens.gather(1, places.clamp(max=width - 1))
    if beyond.any():
        wider = width * WIDENING
        chosen[beyond] = _from_nucleus(
            probabilities[beyond], draws[beyond], top_p, wider
        )
    return chosen


def choose(logits: Tensor, requests: list[Request], sampling: Sampling) -> Tensor:
    """The next token (requests, 1), from float32 logits (requests, vocabulary).

    The random number depends only on the request's seed and position, so the rest
    of the batch can change a trace only through rounding in the logits.
    """
    if sampling.temperature == 0:
        return logits.argmax(1, keepdim=True)
    draws = logits.new_tensor(
        [[np.random.default_rng([r.seed, len(r.tokens)]).random()] for r in requests]
    )
    if sampling.top_k:
        top, tokens = logits.topk(min(sampling.top_k, logits.shape[1]))
        probability = (top / sampling.temperature).softmax(1)
        return tokens.gather(1, _pick(probability, draws, sampling.top_p))
    probabilities = (logits / sampling.temperature).softmax(1)
    return _from_nucleus(probabilities, draws, sampling.top_p, FIRST_LOOK)
