"""How a table of traces is graded and summed up. It needs no model."""

from collections import Counter

import pandas as pd

from helpers.models.text import after_thinking
from helpers.tasks.answers import grade
from helpers.tasks.problem import Problem

NO_TRACE = ("too_long", "refused")  # stop reasons for which nothing was written
LOOP_WORDS = 8  # a trace loops if its last so many words
LOOP_REPEATS = 4  # appear this often in it


def graded(traces: pd.DataFrame, problems: list[Problem]) -> pd.Series:
    """Grade each trace afresh, so that a better answer check needs no new traces."""
    answers = {problem.id: problem.answer for problem in problems}
    grades = [
        grade(after_thinking(row.text, row.think), answers[row.id], row.stop == "end")
        for row in traces.itertuples()
    ]
    return pd.Series(grades, traces.index, "boolean")


def chance(problems: list[Problem]) -> float:
    """Give the accuracy of always stating the commonest answer."""
    answers = Counter(p.answer for p in problems if p.answer is not None)
    return max(answers.values(), default=0) / max(1, answers.total())


def loops(text: str) -> bool:
    """Say whether a trace ends by repeating itself."""
    words = text.split()
    ending = " ".join(words[-LOOP_WORDS - 1 : -1])  # the last word may be cut short
    return len(words) > LOOP_WORDS and " ".join(words).count(ending) >= LOOP_REPEATS


def shares(traces: pd.DataFrame, problems: list[Problem]) -> dict[str, float]:
    """Give the shares of the written traces that are right, cut off and so on."""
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
