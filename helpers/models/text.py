"""Prompts as token ids, and what a trace says: its think span and its markers."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from helpers.errors import StudyError

OPEN, CLOSE = "<think>", "</think>"
ANSWER_CUE = "\nAnswer:"
QUOTED = r"'[^']*'" + r'|"[^"]*"'
SLOT = "\ue000"  # a private-use character that stands for the question
# Some chat templates write today's date. Defined ahead of them, this macro makes it
# 26 July 2024 on every day, which is the date that Llama 3's templates fall back on.
FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format | replace('%d', '26') "
    "| replace('%m', '07') | replace('%b', 'Jul') | replace('%B', 'July') "
    "| replace('%Y', '2024') }}{% endmacro %}{{ '' }}"
)


def start_ids(tokenizer: Any) -> list[int]:
    """What a tokenizer puts before a text. What it puts after one is never used."""
    whole = tokenizer.encode("a")
    return whole[: whole.index(continuation_ids(tokenizer, "a")[0])]


def plain_ids(tokenizer: Any, text: str) -> list[int]:
    """Text from a dataset, in which a special token's name is only text."""
    return start_ids(tokenizer) + continuation_ids(tokenizer, text)


def continuation_ids(tokenizer: Any, text: str) -> list[int]:
    """Like `plain_ids`, with no start token."""
    return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)


def cued_ids(tokenizer: Any, prompt: str) -> list[int]:
    """Encode a bare prompt and a cue after which the next token is the answer."""
    return plain_ids(tokenizer, prompt) + continuation_ids(tokenizer, ANSWER_CUE)


def require_options(tokenizer: Any, options: dict, source: str) -> None:
    """Stop at an option, such as a thinking switch, that would change nothing."""
    template = tokenizer.get_chat_template() if tokenizer.chat_template else ""
    tags = " ".join(re.findall(r"(?s)\{[{%].*?[%}]\}", template))
    names = set(re.findall(r"\w+", re.sub(QUOTED, "", tags)))
    for option in options.keys() - names:
        switches = sorted(name for name in names if re.search("think|reason", name))
        hint = f" It reads {', '.join(switches)}." if switches else ""
        raise StudyError(
            f"The chat template of {source} does not read `{option}`, so "
            f"template.{option} would change nothing.{hint}"
        )


def chat_ids(tokenizer: Any, question: str, options: dict) -> list[int]:
    """One user turn through the chat template, or a plain prompt without one.

    The template writes its own start token, so none is added.
    """
    if not tokenizer.chat_template:
        return plain_ids(tokenizer, f"{question}\nReasoning:")
    before, after = tokenizer.apply_chat_template(
        [{"role": "user", "content": SLOT}],
        tokenize=False,
        add_generation_prompt=True,
        chat_template=FIXED_DATE + tokenizer.get_chat_template(),
        **options,
    ).split(SLOT)
    head, tail, body, whole = (
        tokenizer.encode(text, add_special_tokens=False)
        for text in (before, after, question, before + question + after)
    )
    literal = continuation_ids(tokenizer, question)
    return whole if body == literal else head + literal + tail


def question_ids(
    tokenizer: Any, problem: str, instruction: str, options: dict
) -> list[int]:
    """Encode the prompt from which a problem's trace is written."""
    return chat_ids(tokenizer, f"{problem}\n{instruction}", options)


def think_span(prompt: str, reply: str) -> str:
    """How the span stands: `none`, `empty`, `closed`, `no_opener` or `cut_off`.

    Its opener may end the prompt, start the reply or be missing.
    """
    if prompt.rstrip().endswith(CLOSE):
        return "empty"
    thought, closed, _ = reply.partition(CLOSE)
    opened = prompt.rstrip().endswith(OPEN) or OPEN in thought
    if not closed:
        return "cut_off" if opened else "none"
    if not thought.replace(OPEN, "").strip():
        return "empty"
    return "closed" if opened else "no_opener"


def after_thinking(reply: str, span: str) -> str:
    """The part of a reply that can hold its answer."""
    return "" if span == "cut_off" else reply.rpartition(CLOSE)[2]


def problem_span(tokenizer: Any, ids: Sequence[int], problem: str) -> range:
    """Find the fewest tokens of a templated prompt that spell the problem itself."""
    wanted = tokenizer.decode(continuation_ids(tokenizer, problem)).strip()

    def spells(start: int, end: int) -> bool:
        return wanted in tokenizer.decode(ids[start:end])

    ends = range(len(ids) + 1)
    if not spells(0, len(ids)):
        raise StudyError(f"The stored prompt does not contain {problem[:60]!r}.")
    end = bisect_left(ends, True, key=lambda end: spells(0, end))
    start = bisect_left(ends, True, key=lambda start: not spells(start, end)) - 1
    return range(start, end)


def marker_pattern(markers: list[str]) -> re.Pattern:
    """Match any whole marker word, in the group of the same number."""
    words = "|".join(f"({re.escape(word)})" for word in markers)
    letter = r"[\w\ufffd-]"  # U+FFFD is part of a character split over tokens
    return re.compile(rf"(?<!{letter})(?:{words})(?!{letter})", re.IGNORECASE)


def marker_numbers(
    tokenizer: Any, ids: Sequence[int], markers: list[str]
) -> np.ndarray:
    """The number of the marker that each token is part of, or -1 (tokens,)."""
    # Decoded after another token, since some tokenizers drop a leading space.
    lead = continuation_ids(tokenizer, ".")
    skip = len(tokenizer.decode(lead))
    piece = {token: tokenizer.decode([*lead, token])[skip:] for token in set(ids)}
    pieces = [piece[token] for token in ids]
    ends = np.cumsum([len(text) for text in pieces])
    numbers = np.full(len(ids), -1)
    for word in marker_pattern(markers).finditer("".join(pieces)) if markers else []:
        first, last = np.searchsorted(ends, [word.start(), word.end() - 1], "right")
        numbers[first : last + 1] = (word.lastindex or 0) - 1
    return numbers


def marker_mask(tokenizer: Any, ids: Sequence[int], markers: list[str]) -> np.ndarray:
    """Say which tokens are part of a whole marker word (tokens,)."""
    return marker_numbers(tokenizer, ids, markers) >= 0
