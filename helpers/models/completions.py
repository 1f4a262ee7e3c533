"""The OpenAI completions protocol in token ids: what is sent, and what must return."""

from dataclasses import dataclass, field
from typing import Any

from helpers.errors import StudyError
from helpers.models.sampling import Request
from helpers.settings import Sampling

LACKING = (
    "The server's reply lacks token ids, token counts or a finish reason. "
    "It must support `return_token_ids`."
)


def request_body(
    request: Request, sampling: Sampling, name: str, stops: set[int]
) -> dict[str, Any]:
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
        "stream": True,
        "stream_options": {"include_usage": True},
    }


@dataclass
class Completion:
    """A server's reply, gathered from its chunks.

    Its ids are the server's own, since tokenising its text again could give others.

    Attributes:
        model: The name under which the server must answer.
        vocab: The size of the model's vocabulary.
        ids: The tokens so far.
        reason: Why it finished, once it has.
        usage: The server's counts of tokens.
        version: What the server says of its own build.
    """

    model: str
    vocab: int
    ids: list[int] = field(default_factory=list)
    reason: str | None = None
    usage: dict[str, int] = field(default_factory=dict)
    version: str = ""

    def add(self, chunk: dict[str, Any]) -> int:
        """Take one chunk, or a whole reply, and return how many tokens it had."""
        try:
            served = chunk.get("model", self.model)
            self.usage = chunk.get("usage") or self.usage
            self.version = str(chunk.get("system_fingerprint") or self.version)
            ids: list[int] = []
            for choice in chunk["choices"]:
                self.reason = choice.get("finish_reason") or self.reason
                scored = (choice.get("logprobs") or {}).get("content") or []
                ids += choice.get("token_ids") or [token["id"] for token in scored]
        except (LookupError, TypeError, AttributeError):
            raise StudyError(LACKING) from None
        if served != self.model:
            raise StudyError(
                f"The server answered as {served!r}, and was asked for {self.model!r}. "
                "If these are the same weights, set the model's `server.name`."
            )
        for token in ids:
            if type(token) is not int or not 0 <= token < self.vocab:
                raise StudyError(
                    f"The server returned the id {token!r}, which is outside the "
                    f"model's vocabulary of {self.vocab}. It may serve another model."
                )
        if self.reason == "abort":  # nothing vouches for what came with that
            return 0
        self.ids += ids
        return len(ids)

    def check(self, request: Request) -> None:
        """Stop unless this finished reply is a sound answer to the request."""
        limit = request.limit - len(request.tokens)
        prompt_count = self.usage.get("prompt_tokens")
        new_count = self.usage.get("completion_tokens")
        if None in (prompt_count, new_count) or (new_count and not self.ids):
            raise StudyError(LACKING)
        if (prompt_count, new_count) != (request.length, len(self.ids)):
            raise StudyError(
                f"The server counted {prompt_count} prompt and {new_count} new tokens, "
                f"but was sent {request.length} and returned {len(self.ids)} ids."
            )
        if len(self.ids) > limit:
            raise StudyError(
                f"The server returned {new_count} tokens, past the limit of {limit}."
            )
        if self.reason not in ("stop", "length"):
            raise StudyError(
                f"The server ended a trace for the reason {self.reason!r}."
            )
        if self.reason == "length" and len(self.ids) < limit:
            raise StudyError(
                f"The server stopped for length after {new_count} of {limit} tokens. "
                "Start it with a longer context."
            )
