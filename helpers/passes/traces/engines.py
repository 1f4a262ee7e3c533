"""Keeps a run that forgets its server from generating every trace again."""

from typing import Any

from helpers.errors import WouldWaste
from helpers.passes.traces.archive import Archive
from helpers.passes.traces.reuse import generation_key
from helpers.store import Entry, readable_entries
from helpers.tasks.problem import Problem

LOCAL = "transformers"  # the engine of a model with no server


def _apart_from_engine(spec: dict[str, Any]) -> dict[str, Any]:
    key = generation_key(spec)
    return {k: v for k, v in key.items() if k not in ("engine", "precision")}


def _name_and_flags(engine: str) -> tuple[str, list[str]]:
    name, *flags = engine.split(" -")
    return name, [f"-{flag}" for flag in flags]


def _setting_for(spec: dict[str, Any]) -> str:
    """What a run must be given to have the engine of a stored entry."""
    name, flags = _name_and_flags(spec["engine"])
    precision = spec["precision"]
    kind, _, served_name = name.partition(" ")
    if kind == "server":
        named = f",name:{served_name}" if served_name else ""
        return f"'model.server={{url:ADDRESS,precision:{precision}{named}}}'"
    setting = f"serve={name.replace('.', '_')} (at serve.precision={precision})"
    return f"{setting}, with {' '.join(flags)} in serve.arguments" if flags else setting


def _remedy(own: Entry, other: Entry) -> str | None:
    """How to reach another entry's traces, if this run seems to have missed them."""
    name, flags = _name_and_flags(own.spec["engine"])
    other_name, other_flags = _name_and_flags(other.spec["engine"])
    lacks_server = name == LOCAL and other_name != LOCAL
    lacks_flags = name == other_name and set(flags) < set(other_flags)
    if lacks_server or lacks_flags:
        return f"add {_setting_for(other.spec)}"
    # A receipt with no `server` is from a release that kept no server's arguments.
    is_unrecorded = any("server" not in receipt for receipt in other.receipts())
    if name == other_name and flags and is_unrecorded:
        return f"take {' '.join(flags)} out of serve.arguments, as their key has none"
    return None


def require_same_engine(model: str, entry: Entry, problems: list[Problem]) -> None:
    """Stop if problems that need tokens have traces from a server left unnamed.

    To name a server is to ask for its traces, so that never stops a run.
    """
    unfinished = Archive(entry).unfinished(problems)
    for other in readable_entries(entry.store, "traces") if unfinished else []:
        if _apart_from_engine(other.spec) != _apart_from_engine(entry.spec):
            continue
        remedy = _remedy(entry, other)
        if remedy and (begun := Archive(other).begun(unfinished)):
            raise WouldWaste(
                f"The store has {len(begun)} of these traces of {model}, written by "
                f"{other.spec['engine']} at {other.spec['precision']}. To use them, "
                f"{remedy}. To pay for a second set, add regenerate=true."
            )
