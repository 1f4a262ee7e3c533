"""Traces: what a model writes for each problem, kept as token ids."""

import pandas as pd

from helpers.files import digest
from helpers.models import server as remote
from helpers.models.decoding import Decoder
from helpers.models.loading import Subject
from helpers.models.sampling import Request
from helpers.models.text import after_thinking, chat_ids, think_span
from helpers.settings import Sampling, Server
from helpers.tasks.answers import grade
from helpers.tasks.problem import Problem


def generate(
    subject: Subject,
    prompts: dict[str, list[int]],
    sampling: Sampling,
    server: Server | None = None,
) -> list[Request]:
    """Continue each named prompt, on a server if one is given.

    A prompt's name sets its seed. One that fills the context stops as `too_long`.
    """
    requests = []
    for name, ids in prompts.items():
        limit = min(sampling.max_new_tokens, subject.context - len(ids))
        seed = int(digest([sampling.seed, name])[:7], 16)
        requests.append(
            Request(ids, limit, seed, stop=None if limit > 0 else "too_long")
        )
    todo = [request for request in requests if request.stop is None]
    if server:
        remote.run(server, subject, todo, sampling)
    else:
        Decoder(subject, sampling).run(todo)
    return requests


def traces(
    subject: Subject,
    problems: list[Problem],
    *,
    instruction: str,
    template: dict,
    sampling: Sampling,
    server: Server | None = None,
) -> pd.DataFrame:
    """One row a problem: `id, prompt_ids, trace_ids, stop, think, correct, text`."""
    tokenizer, rows = subject.tokenizer, []
    prompts = {
        p.id: chat_ids(tokenizer, f"{p.prompt}\n{instruction}", template)
        for p in problems
    }
    requests = generate(subject, prompts, sampling, server)
    for problem, request in zip(problems, requests, strict=True):
        text = tokenizer.decode(request.tokens)
        think = think_span(tokenizer.decode(request.prompt), text)
        reply = after_thinking(text, think)
        rows.append(
            {
                "id": problem.id,
                "prompt_ids": request.prompt,
                "trace_ids": request.tokens,
            }
            | {"stop": request.stop, "think": think, "text": text}
            | {"correct": grade(reply, problem.answer, request.stop == "end")}
        )
    return pd.DataFrame(rows).astype({"correct": "boolean"})
