"""Finds, problem by problem, the traces that have already been paid for.

A stored entry holds the traces of one sample of problems at one token limit. The bank
looks through all the entries of the same writer, and through its journal.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.files import Damaged, digest, file_digest, read_record
from helpers.jobs.journal import Journal
from helpers.models.replies import Trace
from helpers.store import Entry
from helpers.tasks.problem import Problem

# These say which problems an entry holds and how it is laid out, not who wrote them.
NOT_THE_WRITER = ("model", "problems", "shard", "shards", "format")
IGNORED_IF_GREEDY = ("top_p", "top_k", "seed")
COMPLETE = ("end", "too_long")  # stop reasons that a higher limit would not change


def writer_of(spec: dict[str, Any]) -> dict[str, Any]:
    """Give all that decides each token of a problem's trace."""
    unused = ["max_new_tokens"]
    if spec["sampling"]["temperature"] == 0:
        unused += IGNORED_IF_GREEDY
    writer = {key: value for key, value in spec.items() if key not in NOT_THE_WRITER}
    writer["sampling"] = {k: v for k, v in spec["sampling"].items() if k not in unused}
    return writer


def _sample(folder: Path) -> list[str]:
    """Read the problems that get traces from a stored selection, as JSON."""
    rows = Entry(folder, {}).table()
    return rows.problem[rows.use == "depth"].tolist()


@cache
def _sample_digest(folder: Path) -> str:
    return digest(_sample(folder))


def _rank(trace: Trace) -> tuple[bool, int]:
    return trace.stop in COMPLETE, len(trace.trace_ids)


@dataclass(frozen=True)
class StoredShard:
    """One file of traces, with the key of each of its problems by id."""

    path: Path
    receipt: dict[str, Any]
    limit: int
    keys: dict[str, str]

    def rows(self, columns: list[str] | None = None) -> Iterator[tuple[str, Any]]:
        """Give each trace with its key. A damaged file and a refusal give none."""
        checksum = self.receipt["files"][self.path.name]
        if self.path.exists() and file_digest(self.path) == checksum:
            table = pd.read_parquet(self.path, columns=columns)
            for row in table.itertuples():
                if row.stop != "refused":
                    yield self.keys[row.id], row


class Bank:
    """The known traces of the writer that a spec names."""

    def __init__(self, store: Path, spec: dict[str, Any]) -> None:
        self.store = store
        self.writer = writer_of(spec)
        self.limit = spec["sampling"]["max_new_tokens"]
        self.journal = Journal(store / "journal" / digest(self.writer)[:20])

    def _key(self, id: str, prompt: str) -> str:
        """A problem's id sets its seed, so it matters only to a sampled trace."""
        is_sampled = self.writer["sampling"]["temperature"] > 0
        return digest([id if is_sampled else None, prompt])

    def key(self, problem: Problem) -> str:
        """Name a problem by all of it that its trace depends on."""
        return self._key(problem.id, problem.prompt)

    @cached_property
    def _samples(self) -> dict[str, Path]:
        """Find each sound selection, by the digest that a spec of traces gives it."""
        folders = [path.parent for path in self.store.glob("problems/*/00000.json")]
        sound = [folder for folder in folders if not any(Entry(folder, {}).damage())]
        return {_sample_digest(folder): folder for folder in sound}

    def _shards(self) -> Iterator[StoredShard]:
        for spec_path in sorted(self.store.glob("traces/*/spec.json")):
            with suppress(Damaged):
                entry = Entry.open(spec_path.parent)
                if writer_of(entry.spec) == self.writer:
                    yield from self._shards_of(entry)

    def _shards_of(self, entry: Entry) -> Iterator[StoredShard]:
        if entry.spec["problems"] not in self._samples:
            return
        problems = map(json.loads, _sample(self._samples[entry.spec["problems"]]))
        keys = {p["id"]: self._key(p["id"], p["prompt"]) for p in problems}
        limit = entry.spec["sampling"]["max_new_tokens"]
        for path in sorted(entry.folder.glob("[0-9]*.json")):
            with suppress(Damaged):
                rows = path.with_suffix(".rows.parquet")
                yield StoredShard(rows, read_record(path), limit, keys)

    def unpaid(self, problems: list[Problem]) -> list[Problem]:
        """List the problems that still need tokens. This reads no stored token ids."""
        paid = {
            key
            for shard in self._shards()
            for key, row in shard.rows(["id", "stop"])
            if row.stop in COMPLETE or shard.limit >= self.limit
        }
        paid.update(
            key
            for key, trace in self.journal
            if trace.stop in COMPLETE or len(trace.trace_ids) >= self.limit
        )
        return [problem for problem in problems if self.key(problem) not in paid]

    def _everything(self) -> Iterator[tuple[str, Trace]]:
        for shard in self._shards():
            for key, row in shard.rows():
                ids = row.prompt_ids, row.trace_ids
                hardware = shard.receipt["hardware"]
                yield key, Trace(*ids, row.stop, row.think, row.text, hardware)
        yield from self.journal

    def traces(self, keys: Iterable[str]) -> dict[str, Trace]:
        """Give the furthest known trace under each key that has one."""
        wanted = set(keys)
        found: dict[str, Trace] = {}
        for key, trace in self._everything():
            if key in wanted and (key not in found or _rank(trace) > _rank(found[key])):
                found[key] = trace
        return found

    def reopen_refused(self, entry: Entry) -> None:
        """Mark each shard with a refusal as not made, and keep its other traces."""
        if not any(receipt.get("refused") for receipt in entry.receipts()):
            return
        with self.journal.lock():
            for shard in self._shards_of(entry):
                if not shard.receipt.get("refused"):
                    continue
                kept = self.traces(key for key, _ in shard.rows(["id", "stop"]))
                with self.journal.appending() as add:
                    for key, trace in kept.items():
                        add(key, trace)
                shard.path.with_suffix("").with_suffix(".json").unlink()
