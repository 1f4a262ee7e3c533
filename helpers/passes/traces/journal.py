"""Keeps each trace, finished or not, until it is in a stored entry."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from helpers.files import CannotWrite, digest
from helpers.models.replies import Trace
from helpers.passes.traces.reuse import contains

SYNC_SECONDS = 1  # a machine that loses power loses at most so long a stretch


def _read(path: Path) -> Iterator[tuple[str, Trace]]:
    """Read each whole line. A crash can leave the last one torn."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):
                checksum, key, fields = json.loads(line)
                if checksum == digest([key, fields]):
                    yield key, Trace(**fields)


class Journal:
    """Files of traces, one on each line, under the key of its problem."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lock(self) -> FileLock:
        """The lock that a worker holds while it writes these traces."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def __iter__(self) -> Iterator[tuple[str, Trace]]:
        for path in sorted(self.folder.glob("*.jsonl")):
            yield from _read(path)

    @contextmanager
    def appending(self) -> Iterator[Callable[[str, Trace], None]]:
        """A function that adds a trace to a new file."""
        path = self.folder / f"{uuid4().hex}.jsonl"
        synced = time.monotonic()
        writing = threading.Lock()  # a server's requests add from their own threads
        with path.open("ab", buffering=0) as file:

            def add(key: str, trace: Trace) -> None:
                nonlocal synced
                fields = dict(vars(trace))
                for name in "prompt_ids", "trace_ids":
                    fields[name] = list(map(int, fields[name]))
                line = json.dumps([digest([key, fields]), key, fields])
                try:
                    with writing:
                        file.write(f"{line}\n".encode())
                    if time.monotonic() - synced > SYNC_SECONDS:
                        os.fsync(file.fileno())
                        synced = time.monotonic()
                except OSError as error:
                    raise CannotWrite(path, error) from error

            yield add

    def forget(self, stored: dict[str, Trace]) -> None:
        """Remove each file that holds nothing beyond these traces."""

        def is_stored(key: str, trace: Trace) -> bool:
            return key in stored and contains(stored[key], trace)

        for path in self.folder.glob("*.jsonl"):
            if all(is_stored(key, trace) for key, trace in _read(path)):
                path.unlink()
