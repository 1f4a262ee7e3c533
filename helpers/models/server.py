"""Generation on a completions server: many requests at once, with retries.

Replies are streamed, so a request that is cut short keeps its tokens and goes on from
them. A try counts against a request only if it brought no progress.
"""

import json
import os
import re
import threading
import time
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from helpers.errors import StudyError, one_line
from helpers.models.completions import Completion, request_body
from helpers.models.loading import LoadedModel
from helpers.models.sampling import Listener, Request
from helpers.redaction import hide, redacted
from helpers.settings import Sampling, Server

RETRIED = {408, 429, 500, 502, 503, 504}
REFUSED = {400, 413, 422}  # these are about one prompt, such as one that is too long
FIRST_WAIT = 1.0  # seconds, doubled at each retry
FAILURES_IN_A_ROW = 3  # after which no more requests are sent


class Interrupted(Exception):
    """A try that failed, and why. Another may follow after `wait` seconds."""

    def __init__(self, cause: str, wait: float = 0, is_final: bool = False) -> None:
        super().__init__(cause)
        self.wait = wait
        self.is_final = is_final


def _api_key() -> str:
    """The key, without the line ending that a file may have left on it."""
    key = os.environ.get("STUDY_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise StudyError(
            "STUDY_API_KEY holds a line break or another character that cannot be sent."
        )
    return key


def _address(server: Server) -> tuple[str, dict[str, str]]:
    """The endpoint, and the headers that carry a key or the address's password."""
    url = server.url.strip()
    headers = {}
    if key := "" if server.launch else _api_key():
        headers["Authorization"] = f"Bearer {key}"
    if found := re.fullmatch(r"(?s)(\w+://)?(.*)@([^@]*)", url):
        scheme, login, rest = found.groups("")
        encoded = b64encode(unquote(login).encode()).decode()
        password = login.partition(":")[2] or login
        hide(password, unquote(password), encoded)
        headers["Authorization"] = f"Basic {encoded}"
        url = scheme + rest
    base, mark, query = url.partition("?")
    hide(*re.findall(r"=([^&]+)", query))
    return f"{base.rstrip('/')}/completions{mark}{query}", headers


def _asked_wait(reply: requests.Response) -> float:
    """Read Retry-After, which is in seconds or is a date."""
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    return 0


def _is_stream(reply: requests.Response) -> bool:
    return "event-stream" in reply.headers.get("Content-Type", "")


def _chunks(reply: requests.Response) -> Iterator[Any]:
    """The events of a stream, or the one body of a server that does not stream."""
    if not _is_stream(reply):
        yield reply.json()
        return
    # Without chunked encoding, a larger read would hold back what has arrived.
    for line in reply.iter_lines(None if reply.raw.chunked else 1):
        if line.startswith(b"data:") and b"[DONE]" not in line[:16]:
            yield json.loads(line.removeprefix(b"data:"))


class Client:
    """Sends one model's requests to a server."""

    def __init__(
        self,
        server: Server,
        subject: LoadedModel,
        sampling: Sampling,
        listener: Listener,
    ) -> None:
        self.server = server
        self.sampling = sampling
        self.listener = listener
        self.name = server.name or subject.source
        self.stops = subject.stop_ids
        self.vocab = subject.config.vocab_size
        self.url, self.headers = _address(server)
        self.give_up = threading.Event()
        self.last_token = -float("inf")  # when any request last got one

    def _stream(self, request: Request, completion: Completion) -> None:
        """Make one try, and gather its reply or mark the request as refused."""
        body = request_body(request, self.sampling, self.name, self.stops)
        if self.server.logprobs:
            body["logprobs"] = 1
        with requests.Session() as session:
            session.trust_env = not self.server.launch  # no proxy for one of our own
            session.headers.update(self.headers)
            timeout = self.server.timeout
            reply = session.post(self.url, json=body, stream=True, timeout=timeout)
            if not reply.ok:
                said = " ".join(redacted(reply.text).split())[:200]
                cause = f"status {reply.status_code}, {said}"
                if reply.status_code not in REFUSED:
                    is_final = reply.status_code not in RETRIED
                    raise Interrupted(cause, _asked_wait(reply), is_final)
                request.stop = "refused"
                request.refusal = cause
                return
            for chunk in _chunks(reply):
                if isinstance(chunk, dict) and "error" in chunk:
                    raise Interrupted(redacted(str(chunk["error"]))[:200])
                if count := completion.add(chunk):
                    self.last_token = time.monotonic()
                    self.listener.wrote(count)
        if completion.reason == "abort":  # as vLLM does when it restarts
            raise Interrupted("it gave up the request (finish reason `abort`)")
        if completion.reason is None and _is_stream(reply):
            raise Interrupted("its stream ended with no finish reason")

    def _try(self, request: Request) -> Interrupted | None:
        """Add what one try brings to a request, and return what cut it short."""
        completion = Completion(self.name, self.vocab)
        failure = None
        try:
            self._stream(request, completion)
        except Interrupted as error:
            failure = error
        except (requests.RequestException, json.JSONDecodeError) as error:
            failure = Interrupted(one_line(error))
        if failure is None and request.stop is None:
            completion.check(request)
        request.server = completion.version or request.server
        for token in completion.ids:
            if request.stop is None:
                request.take(token, self.stops)
        if completion.reason == "stop" and failure is None:
            request.stop = "end"
        if completion.ids and request.stop is None:
            self.listener.unfinished(request)
        return failure

    def complete(self, request: Request) -> None:
        """Generate into a request until it stops, or until too many tries fail."""
        tries = 0
        while request.stop is None and not self.give_up.is_set():
            before = len(request.tokens)
            start = time.monotonic()
            failure = self._try(request)
            if failure is None or request.stop:
                return
            # A request that timed out while others got tokens was only in a queue.
            timed_out = time.monotonic() - start >= self.server.timeout
            if len(request.tokens) > before or (timed_out and self.last_token > start):
                tries = 0
                continue
            tries += 1
            if failure.is_final or tries > self.server.retries:
                raise StudyError(
                    f"The server at {self.url} failed on try {tries}: {failure}"
                )
            self.give_up.wait(max(failure.wait, FIRST_WAIT * 2 ** (tries - 1)))

    def run(self, todo: list[Request]) -> None:
        """Generate into each request, several at a time.

        A request that fails does not stop the others, unless several fail in a row.
        Those under way still finish, and the first failure is then raised.
        """
        failures = []
        in_a_row = 0
        pool = ThreadPoolExecutor(self.server.requests)
        try:
            futures = {pool.submit(self.complete, request): request for request in todo}
            for future in as_completed(futures):
                request = futures[future]
                try:
                    future.result()
                except StudyError as error:
                    failures.append(f"{error} (problem {request.name!r})")
                    in_a_row += 1
                    if in_a_row >= FAILURES_IN_A_ROW:
                        self.give_up.set()
                if request.stop:
                    in_a_row = 0
                    self.listener.finished(request)
        finally:
            self.give_up.set()
            pool.shutdown(wait=False, cancel_futures=True)
        if failures:
            left = sum(request.stop is None for request in todo)
            raise StudyError(
                f"{failures[0]}. Finished traces are kept; {left} are left."
            )
