"""A table of traces, and how it is graded and summed up. It needs no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from helpers.models.text import after_thinking, marker_pattern
from helpers.redaction import printable
from helpers.tasks.answers import grade
from helpers.tasks.problem import Problem

NO_TRACE = ("too_long", "refused")  # stop reasons for which nothing was written
LOOP_WORDS = 8  # a trace loops if its last so many words
LOOP_REPEATS = 4  # appear this often in it


@dataclass(frozen=True)
class Trace:
    """What a model wrote for one problem. docs/formats.md describes the first five.

    Attributes:
        hardware: What it was written on.
        generated: How many of its tokens are new, and not from another stored entry.
        seconds: Its share of the time that those took.
        server: The version of the server that wrote it, if one did and said.
    """

    prompt_ids: Sequence[int]
    trace_ids: Sequence[int]
    stop: str
    think: str
    text: str
    hardware: str
    generated: int = 0
    seconds: float = 0.0
    server: str = ""


def trace_table(problems: list[Problem], traces: list[Trace]) -> pd.DataFrame:
    """A row for each problem and its trace."""
    return pd.DataFrame(
        {
            "id": [problem.id for problem in problems],
            "prompt_ids": [np.asarray(t.prompt_ids, np.int64) for t in traces],
            "trace_ids": [np.asarray(t.trace_ids, np.int64) for t in traces],
            "stop": [trace.stop for trace in traces],
            "think": [trace.think for trace in traces],
            "text": [trace.text for trace in traces],
        }
    )


def graded(traces: pd.DataFrame, problems: list[Problem]) -> pd.Series:
    """Grade each trace afresh, so that a better answer check needs no new traces."""
    answers = {problem.id: problem.answer for problem in problems}
    grades = [
        grade(after_thinking(row.text, row.think), answers[row.id], row.stop == "end")
        for row in traces.itertuples()
    ]
    return pd.Series(grades, traces.index, "boolean")


def chance(problems: list[Problem]) -> float:
    """The accuracy of always stating the commonest answer."""
    answers = Counter(p.answer for p in problems if p.answer is not None)
    return max(answers.values(), default=0) / max(1, answers.total())


def loops(text: str) -> bool:
    """Say whether a trace ends by repeating itself."""
    words = text.split()
    ending = " ".join(words[-LOOP_WORDS - 1 : -1])  # the last word may be cut short
    return len(words) > LOOP_WORDS and " ".join(words).count(ending) >= LOOP_REPEATS


def shares(traces: pd.DataFrame, problems: list[Problem]) -> dict[str, float]:
    """The shares of the written traces that are right, cut off and so on."""
    written = traces[~traces.stop.isin(NO_TRACE)]
    answered = {problem.id for problem in problems if problem.answer is not None}
    grades = graded(written[written.id.isin(answered)], problems).astype("float64")
    return {
        "accuracy": (grades == 1).mean(),
        "wrong": (grades == 0).mean(),
        "unread": grades.isna().mean(),
        "truncated": (written.stop == "length").mean(),
        "looping": written.text.map(loops).astype(float).mean(),
        "mean_tokens": written.trace_ids.map(len).astype(float).mean(),
    }


def health(
    traces: pd.DataFrame, problems: list[Problem], markers: list[str]
) -> dict[str, str]:
    """The figures that show whether a model's traces are worth paying for."""
    found = shares(traces, problems)
    pattern = marker_pattern(markers)
    words = sum(len(text.split()) for text in traces.text)
    marked = sum(len(pattern.findall(text)) for text in traces.text)
    named = {
        "accuracy": found["accuracy"],
        "cut off": found["truncated"],
        "unread": found["unread"],
        "looping": found["looping"],
        "marker rate": marked / max(1, words),
    }
    shown = {name: "-" if pd.isna(x) else f"{x:.1%}" for name, x in named.items()}
    return {**shown, "mean tokens": f"{np.nan_to_num(found['mean_tokens']):.0f}"}


def with_markers(text: str, markers: list[str]) -> str:
    """A trace for reading, with each thinking token as [[So]]."""
    return printable(marker_pattern(markers).sub(r"[[\g<0>]]", text))
