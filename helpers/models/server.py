"""Generation through an OpenAI-compatible completions server, in token ids."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from helpers.errors import StudyError, one_line
from helpers.models.loading import Subject
from helpers.models.sampling import Listener, Request
from helpers.settings import Sampling, Server

RETRIED = {408, 429, 500, 502, 503, 504}
REFUSED = {400, 413, 422}  # these are about one prompt, such as one that is too long
FIRST_WAIT = 1.0  # seconds, doubled at each retry
FAILURES_IN_A_ROW = 3  # after which no more requests are sent


class Refused(Exception):
    """A prompt that the server will not take."""


def _body(request: Request, sampling: Sampling, name: str, stops: set[int]) -> dict:
    """Every setting is sent, or the server would take the checkpoint's defaults."""
    return {
        "model": name,
        "prompt": request.prompt + request.tokens,
        "max_tokens": request.limit - len(request.tokens),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k or -1,
        "min_p": 0.0,
        "repetition_penalty": sampling.repetition_penalty,
        "repeat_penalty": sampling.repetition_penalty,  # llama.cpp's name
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        # A trace that goes on must not draw the random numbers of its start again.
        "seed": request.seed + len(request.tokens),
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


def _asked_wait(reply: requests.Response) -> float:
    """Read Retry-After, which is in seconds or is a date."""
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    return 0


def _post(server: Server, body: dict, give_up: threading.Event) -> dict:
    url = f"{server.url.rstrip('/')}/completions"
    key = None if server.launch else os.environ.get("STUDY_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    wait = 0.0
    for attempt in range(server.retries + 1):
        time.sleep(wait)
        wait = FIRST_WAIT * 2**attempt
        try:
            with requests.Session() as session:
                session.trust_env = not server.launch  # no proxy for one of our own
                reply = session.post(
                    url, json=body, headers=headers, timeout=server.timeout
                )
            content = reply.json() if reply.ok else None
        except requests.RequestException as error:
            cause = one_line(error)
        else:
            if _aborted(content):
                cause = "it gave up the request (finish reason `abort`)"
            elif content is not None:
                return content
            else:
                said = " ".join(reply.text.split())[:200]
                cause = f"status {reply.status_code}, {said}"
                if reply.status_code in REFUSED:
                    raise Refused(cause)
                if reply.status_code not in RETRIED:
                    break
                wait = max(wait, _asked_wait(reply))
        if give_up.is_set():
            break
    shown = re.sub(r"//[^/]*@", "//", url)  # without a password
    raise StudyError(f"The server at {shown} failed on try {attempt + 1}: {cause}")


def _checked_ids(request: Request, reply: dict, name: str, vocab: int) -> list[int]:
    """The reply's own ids, since tokenising its text again could give other ones."""
    limit = request.limit - len(request.tokens)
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
    if (prompt_count, new_count) != (request.length, len(ids)):
        raise StudyError(
            f"The server counted {prompt_count} prompt and {new_count} new tokens, but "
            f"was sent {request.length} and returned {len(ids)} ids."
        )
    for token in ids:
        if type(token) is not int or not 0 <= token < vocab:
            raise StudyError(
                f"The server returned the id {token!r}, which is outside the model's "
                f"vocabulary of {vocab}. It may be serving another model."
            )
    if len(ids) > limit:
        raise StudyError(
            f"The server returned {len(ids)} tokens, past the limit of {limit}."
        )
    if reason not in ("stop", "length"):
        raise StudyError(f"The server ended a trace for the reason {reason!r}.")
    if reason == "length" and len(ids) < limit:
        raise StudyError(
            f"The server stopped for length after {len(ids)} of {limit} "
            "tokens. Start it with a longer context."
        )
    return ids


def run(
    server: Server,
    subject: Subject,
    todo: list[Request],
    sampling: Sampling,
    listener: Listener,
) -> None:
    """Generate into each request, several at a time.

    A request that fails does not stop the others, unless several fail in a row. Those
    under way still finish, and the first failure is then raised.
    """
    name = server.name or subject.source
    stops = subject.stop_ids
    vocab = subject.config.vocab_size
    give_up = threading.Event()

    def complete(request: Request) -> int:
        if give_up.is_set():
            return 0
        try:
            reply = _post(server, _body(request, sampling, name, stops), give_up)
        except Refused as refusal:
            request.stop = "refused"
            request.refusal = str(refusal)
            return 0
        ids = _checked_ids(request, reply, name, vocab)
        end = next((k for k, token in enumerate(ids) if token in stops), None)
        cut_off = end is None and reply["choices"][0]["finish_reason"] == "length"
        request.tokens = request.tokens + ids[:end]
        request.stop = "length" if cut_off else "end"
        return len(ids)

    failures = []
    in_a_row = 0
    pool = ThreadPoolExecutor(server.requests)
    try:
        futures = {pool.submit(complete, request): request for request in todo}
        for future in as_completed(futures):
            request = futures[future]
            try:
                listener.wrote(future.result())
            except StudyError as error:
                failures.append(f"{error} (problem {request.name!r})")
                in_a_row += 1
                if in_a_row >= FAILURES_IN_A_ROW:
                    give_up.set()
            if request.stop:
                in_a_row = 0
                listener.finished(request)
    finally:
        give_up.set()
        pool.shutdown(wait=False, cancel_futures=True)
    if failures:
        left = sum(request.stop is None for request in todo)
        raise StudyError(f"{failures[0]}. Finished traces are kept; {left} are left.")
