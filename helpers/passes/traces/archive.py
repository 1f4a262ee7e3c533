"""Finds, problem by problem, the traces that have already been paid for.

An entry holds the traces of one sample of problems at one token limit. The archive
looks through every entry that has the same generation key, and through their journal.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.files import Damaged, digest, file_digest, read_record
from helpers.models.replies import Trace
from helpers.passes.traces.journal import Journal
from helpers.passes.traces.reuse import contains, extent, generation_key, use_of
from helpers.store import Entry, readable_entries
from helpers.tasks.problem import Problem


def _sample(folder: Path) -> list[str]:
    """The problems of a stored selection that can get traces, as JSON."""
    rows = Entry(folder, {}).table()
    return rows.problem[rows.use == "depth"].tolist()


@cache
def _sample_digest(folder: Path) -> str:
    return digest(_sample(folder))


@dataclass(frozen=True)
class StoredShard:
    """One file of traces, with the key of each of its problems by id."""

    receipt_path: Path
    receipt: dict[str, Any]
    limit: int
    keys: dict[str, str]

    def rows(self, columns: list[str] | None = None) -> Iterator[tuple[str, Any]]:
        """Each row with its key. A damaged file and a refusal give none."""
        path = self.receipt_path.with_suffix(".rows.parquet")
        if path.exists() and file_digest(path) == self.receipt["files"][path.name]:
            for row in pd.read_parquet(path, columns=columns).itertuples():
                if row.stop != "refused":
                    yield self.keys[row.id], row

    def traces(self) -> Iterator[tuple[str, Trace]]:
        """Each trace with its key."""
        hardware = self.receipt["hardware"]
        server = self.receipt.get("server", "")
        for key, row in self.rows():
            written = row.prompt_ids, row.trace_ids, row.stop, row.think, row.text
            yield key, Trace(*written, hardware, server=server)


class Archive:
    """Every known trace that has the generation key of one entry."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.generation = generation_key(entry.spec)
        self.limit = entry.spec["sampling"]["max_new_tokens"]
        self.journal = Journal(entry.store / "journal" / digest(self.generation)[:20])

    def _key(self, id: str, prompt: str) -> str:
        """A problem's id sets its seed, so it matters only to a sampled trace."""
        is_sampled = self.generation["sampling"]["temperature"] > 0
        return digest([id if is_sampled else None, prompt])

    def key(self, problem: Problem) -> str:
        """A name for all of a problem that its trace depends on."""
        return self._key(problem.id, problem.prompt)

    @cached_property
    def _samples(self) -> dict[str, Path]:
        """Each sound selection, by the digest that a spec of traces gives it."""
        found = [Entry(folder, {}) for folder in self.entry.store.glob("problems/*/")]
        sound = [e for e in found if e.receipt_paths() and not any(e.damage())]
        return {_sample_digest(entry.folder): entry.folder for entry in sound}

    def entries(self) -> Iterator[Entry]:
        """The stored entries that have this generation key."""
        for entry in readable_entries(self.entry.store, "traces"):
            if generation_key(entry.spec) == self.generation:
                yield entry

    def _sample_of(self, entry: Entry) -> Path | None:
        return self._samples.get(entry.spec["problems"])

    def _shards(self, entries: Iterable[Entry]) -> Iterator[StoredShard]:
        for entry in entries:
            if (sample := self._sample_of(entry)) is None:
                continue
            problems = map(json.loads, _sample(sample))
            keys = {p["id"]: self._key(p["id"], p["prompt"]) for p in problems}
            limit = entry.spec["sampling"]["max_new_tokens"]
            for path in entry.receipt_paths():
                with suppress(Damaged):
                    yield StoredShard(path, read_record(path), limit, keys)

    def _lengths(self) -> Iterator[tuple[str, str, int]]:
        """Each trace's key and stop, and its length if it was cut off, read cheaply."""
        for shard in self._shards(self.entries()):
            for key, row in shard.rows(["id", "stop"]):
                yield key, row.stop, shard.limit
        for key, trace in self.journal:
            yield key, trace.stop, len(trace.trace_ids)

    def begun(self, problems: list[Problem]) -> list[Problem]:
        """The problems for which any tokens are known."""
        known = {key for key, _, _ in self._lengths()}
        return [problem for problem in problems if self.key(problem) in known]

    def unfinished(self, problems: list[Problem]) -> list[Problem]:
        """The problems that still need tokens under this entry's limit."""
        finished = {
            key
            for key, stop, length in self._lengths()
            if use_of(stop, length, self.limit) != "continue"
        }
        return [problem for problem in problems if self.key(problem) not in finished]

    def _stored(self, entries: Iterable[Entry]) -> Iterator[tuple[str, Trace]]:
        for shard in self._shards(entries):
            yield from shard.traces()

    def traces(self, keys: Iterable[str]) -> dict[str, Trace]:
        """The furthest known trace under each key that has one."""
        wanted = set(keys)
        found: dict[str, Trace] = {}
        for key, trace in chain(self._stored(self.entries()), self.journal):
            if key in wanted and (
                key not in found or extent(trace) > extent(found[key])
            ):
                found[key] = trace
        return found

    def survives(self, kept: set[str]) -> bool:
        """Whether every token of this entry is also in one of the entries named."""
        has_every_receipt = len(self.entry.receipt_paths()) == len(
            list(self.entry.folder.glob("*.parquet"))
        )
        if not has_every_receipt or any(self.entry.damage()):
            return False
        if self._sample_of(self.entry) is None:
            return False
        if not self.entry.receipt_paths():  # only its spec leads to its journal
            return not any(self.journal)
        own = self._stored([self.entry])
        others = [entry for entry in self.entries() if entry.name in kept]
        copies = defaultdict(list)
        for key, trace in self._stored(others):
            copies[key].append(trace)
        return all(
            any(contains(copy, trace) for copy in copies[key]) for key, trace in own
        )

    def reopen_refused(self) -> None:
        """Mark each shard with a refusal as not made, and keep its other traces."""
        if not any(receipt.get("refused") for receipt in self.entry.receipts()):
            return
        with self.journal.lock():
            for shard in self._shards([self.entry]):
                if shard.receipt.get("refused"):
                    with self.journal.appending() as add:
                        for key, trace in shard.traces():
                            add(key, trace)
                    shard.receipt_path.unlink()
