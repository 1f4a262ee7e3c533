"""Each working process logs, and keeps its progress where `study status` sees it."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from helpers.layout import Layout
from helpers.progress import LOG, Progress

BEAT_SECONDS = 1


@contextmanager
def _logging(layout: Layout, who: str) -> Iterator[None]:
    layout.log.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(layout.log, encoding="utf-8")
    line = "%(asctime)s %(who)s: %(message)s"
    handler.setFormatter(logging.Formatter(line, defaults={"who": who}))
    LOG.addHandler(handler)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        handler.close()


@contextmanager
def reporting(layout: Layout, who: str) -> Iterator[Progress]:
    """Log this process, and keep its progress in a file that it holds a lock on.

    The lock goes when the process does, so a killed run is never shown as running.
    """
    path = layout.runs / "active" / f"{uuid4().hex}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    progress = Progress()
    ended = threading.Event()

    def write() -> None:
        with suppress(OSError):  # a full disk is reported by the work itself
            state = {"study": layout.name, "who": who, **progress.summary()}
            path.with_suffix(".new").write_text(json.dumps(state))
            path.with_suffix(".new").replace(path)

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            write()

    thread = threading.Thread(target=beat, daemon=True)
    with _logging(layout, who), FileLock(path.with_suffix(".lock")):
        write()
        thread.start()
        try:
            yield progress
        finally:
            ended.set()
            thread.join()
            path.unlink(missing_ok=True)
            path.with_suffix(".lock").unlink(missing_ok=True)


def active(layout: Layout) -> list[dict[str, Any]]:
    """The progress of each process that is at work under this root."""
    found = []
    for path in sorted(layout.runs.glob("active/*.json")):
        try:
            with FileLock(path.with_suffix(".lock"), blocking=False):
                path.unlink(missing_ok=True)  # its process was killed
                path.with_suffix(".lock").unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                found.append(json.loads(path.read_text()))
    return found
