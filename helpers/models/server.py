"""Generation through an OpenAI-compatible completions server, in token ids."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import requests

from helpers.errors import StudyError, one_line
from helpers.models.loading import Subject
from helpers.models.sampling import Request
from helpers.settings import Sampling, Server

RETRIED = {408, 429, 500, 502, 503, 504}
FIRST_WAIT = 1.0  # seconds, doubled at each retry


def _body(request: Request, sampling: Sampling, name: str, stops: set[int]) -> dict:
    """Every setting is sent, or the server would take the checkpoint's defaults."""
    return {
        "model": name,
        "prompt": request.prompt,
        "max_tokens": request.limit,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k or -1,
        "min_p": 0.0,
        "repetition_penalty": sampling.repetition_penalty,
        "repeat_penalty": sampling.repetition_penalty,  # llama.cpp's name
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "seed": request.seed,
        "stop_token_ids": sorted(stops),
        "return_token_ids": True,
        "logprobs": 1,  # llama.cpp gives token ids only with these
    }


def _aborted(reply: Any) -> bool:
    """Whether the server dropped the request, as vLLM does when it restarts."""
    try:
        return reply["choices"][0]["finish_reason"] == "abort"
    except (LookupError, TypeError):
        return False


def _post(server: Server, body: dict) -> dict:
    url = f"{server.url.rstrip('/')}/completions"
    key = os.environ.get("STUDY_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    for attempt in range(server.retries + 1):
        time.sleep(FIRST_WAIT * 2 ** (attempt - 1) if attempt else 0)
        try:
            reply = requests.post(
                url, json=body, headers=headers, timeout=server.timeout
            )
            content = reply.json() if reply.ok else None
        except requests.RequestException as error:
            cause = one_line(error)
            continue
        if _aborted(content):
            cause = "it gave up the request (finish reason `abort`)"
            continue
        if content is not None:
            return content
        cause = f"status {reply.status_code}, {' '.join(reply.text.split())[:200]}"
        if reply.status_code not in RETRIED:
            break
    raise StudyError(f"The server at {url} failed on try {attempt + 1}: {cause}")


def _checked_ids(request: Request, reply: dict, name: str, vocab: int) -> list[int]:
    """The reply's own ids, since tokenising its text again could give other ones."""
    try:
        choice = reply["choices"][0]
        ids = choice.get("token_ids")
        if ids is None:
            ids = [token["id"] for token in choice["logprobs"]["content"]]
        reason = choice["finish_reason"]
        prompt_count = reply["usage"]["prompt_tokens"]
        new_count = reply["usage"]["completion_tokens"]
    except (LookupError, TypeError, AttributeError) as error:
        raise StudyError(
            "The server's reply lacks token ids, token counts or a finish reason. "
            "It must support `return_token_ids`."
        ) from error
    if (served := reply.get("model", name)) != name:
        raise StudyError(
            f"The server answered as {served!r}, and was asked for {name!r}. If these "
            "are the same weights, set the model's `server.name`."
        )
    if (prompt_count, new_count) != (len(request.prompt), len(ids)):
        raise StudyError(
            f"The server counted {prompt_count} prompt and {new_count} new tokens, but "
            f"was sent {len(request.prompt)} and returned {len(ids)} ids."
        )
    for token in ids:
        if type(token) is not int or not 0 <= token < vocab:
            raise StudyError(
                f"The server returned the id {token!r}, which is outside the model's "
                f"vocabulary of {vocab}. It may be serving another model."
            )
    if len(ids) > request.limit:
        raise StudyError(
            f"The server returned {len(ids)} tokens, past the limit of {request.limit}."
        )
    if reason not in ("stop", "length"):
        raise StudyError(f"The server ended a trace for the reason {reason!r}.")
    if reason == "length" and len(ids) < request.limit:
        raise StudyError(
            f"The server stopped for length after {len(ids)} of {request.limit} "
            "tokens. Start it with a longer context."
        )
    return ids


def run(
    server: Server, subject: Subject, todo: list[Request], sampling: Sampling
) -> None:
    """Generate into each request, several at a time. The first failure ends it."""
    name = server.name or subject.source
    stops = subject.stop_ids
    vocab = subject.config.vocab_size

    def complete(request: Request) -> None:
        reply = _post(server, _body(request, sampling, name, stops))
        ids = _checked_ids(request, reply, name, vocab)
        end = next((k for k, token in enumerate(ids) if token in stops), None)
        cut_off = end is None and reply["choices"][0]["finish_reason"] == "length"
        request.tokens = ids[:end]
        request.stop = "length" if cut_off else "end"

    with ThreadPoolExecutor(server.requests) as pool:
        list(pool.map(complete, todo))
