"""When a trace that has been paid for can stand for another."""

from typing import Any, Literal

from helpers.models.replies import Trace

# These say which problems an entry holds and how it is laid out, and decide no token.
NOT_GENERATION = ("model", "problems", "shard", "shards", "format")
IGNORED_IF_GREEDY = ("top_p", "top_k", "seed")
COMPLETE = ("end", "too_long")  # stop reasons that a higher limit would not change


def generation_key(spec: dict[str, Any]) -> dict[str, Any]:
    """The settings of an entry that determine each token of a problem's trace."""
    unused = ["max_new_tokens"]
    if spec["sampling"]["temperature"] == 0:
        unused += IGNORED_IF_GREEDY
    key = {name: value for name, value in spec.items() if name not in NOT_GENERATION}
    key["sampling"] = {k: v for k, v in spec["sampling"].items() if k not in unused}
    return key


def use_of(
    stop: str, length: int, limit: int
) -> Literal["reuse", "truncate", "continue"]:
    """What a known trace of some length is good for under a token limit."""
    if stop in COMPLETE:
        return "reuse" if length < limit else "truncate"
    if length < limit:
        return "continue"
    return "reuse" if length == limit else "truncate"


def extent(trace: Trace) -> tuple[bool, int]:
    """Orders the traces of one problem by how far they got."""
    return trace.stop in COMPLETE, len(trace.trace_ids)


def contains(kept: Trace, other: Trace) -> bool:
    """Whether one trace has every token of another, and its ending if it had one."""
    start = list(kept.trace_ids[: len(other.trace_ids)])
    if start != list(other.trace_ids) or list(kept.prompt_ids) != list(
        other.prompt_ids
    ):
        return False
    return other.stop not in COMPLETE or extent(kept) == extent(other)
