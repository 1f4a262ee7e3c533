"""Continues prompts, in this process or on a server."""

from collections.abc import Sequence

from helpers.files import digest
from helpers.models.decoding import Decoder
from helpers.models.loading import LoadedModel
from helpers.models.replies import Trace
from helpers.models.sampling import Listener, Request
from helpers.models.server import Client
from helpers.models.text import think_span
from helpers.settings import Sampling, Server


def request_for(
    subject: LoadedModel,
    name: str,
    prompt: Sequence[int],
    sampling: Sampling,
    begun: Sequence[int] = (),
) -> Request:
    """Ask for a prompt to be continued, after any tokens with which it was begun.

    The name sets the seed. A request with no room for more tokens has already stopped.
    """
    subject.require_embeddings(prompt, f"The prompt of {name!r}")
    limit = min(sampling.max_new_tokens, subject.context - len(prompt))
    seed = int(digest([sampling.seed, name])[:7], 16)
    request = Request(list(map(int, prompt)), limit, seed, name=name)
    if limit <= 0:
        request.stop = "too_long"
    else:
        request.tokens = list(map(int, begun[:limit]))
        if len(request.tokens) == limit:
            request.stop = "length"
    return request


def complete(
    subject: LoadedModel,
    requests: list[Request],
    sampling: Sampling,
    server: Server | None = None,
    listener: Listener | None = None,
) -> None:
    """Generate into each request that has not stopped, on a server if one is given."""
    todo = [request for request in requests if request.stop is None]
    if server:
        Client(server, subject, sampling, listener or Listener()).run(todo)
    else:
        Decoder(subject, sampling, listener).run(todo)


def generate(
    subject: LoadedModel,
    prompts: dict[str, list[int]],
    sampling: Sampling,
    server: Server | None = None,
) -> list[Request]:
    """Continue each named prompt from its start."""
    requests = [
        request_for(subject, name, ids, sampling) for name, ids in prompts.items()
    ]
    complete(subject, requests, sampling, server)
    return requests


def trace_of(subject: LoadedModel, request: Request, hardware: str) -> Trace:
    """Decode what a request has so far."""
    tokens = [] if request.stop == "refused" else request.tokens
    text = subject.tokenizer.decode(tokens)
    think = think_span(subject.tokenizer.decode(request.prompt), text)
    stop = request.stop or "length"  # an unfinished one goes on as if cut off
    return Trace(
        request.prompt, tokens, stop, think, text, hardware, server=request.server
    )
