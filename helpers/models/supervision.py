"""The replies that fine-tuning teaches, as token ids."""

from typing import Any

from helpers.errors import StudyError
from helpers.models.text import continuation_ids
from helpers.tasks.problem import Problem, node_depths

FILLER = " ."


def written_proof(problem: Problem) -> str:
    """State the given facts, and then each step in order after the marker "So"."""
    if not problem.nodes:
        raise StudyError(f"Problem {problem.id!r} has no proof to write out.")
    depths = node_depths(len(problem.nodes), problem.edges)
    order = sorted(range(len(depths)), key=depths.__getitem__)
    return "".join(f"{' So' if depths[k] else ''} {problem.nodes[k]}" for k in order)


def reply_ids(tokenizer: Any, problem: Problem, kind: str) -> list[int]:
    """Encode a `reasoning`, `answer` or `filler` reply, with no end-of-text token."""
    if problem.answer is None:
        raise StudyError(f"Problem {problem.id!r} has no answer to teach.")
    answer = continuation_ids(tokenizer, rf" \boxed{{{problem.answer}}}")
    if kind == "answer":
        return answer
    steps = continuation_ids(tokenizer, written_proof(problem))
    if kind == "filler":
        steps = continuation_ids(tokenizer, FILLER)[-1:] * len(steps)
    return steps + answer
