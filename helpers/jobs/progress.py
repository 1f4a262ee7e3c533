"""What a process is doing, kept where `study status` and the log can show it."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout
from tqdm import tqdm

from helpers.models.replies import printable
from helpers.settings import Config

LOG = logging.getLogger("study")
LOG.setLevel(logging.INFO)
LOG.propagate = False
BEAT_SECONDS = 1


def say(message: str) -> None:
    """Print a message above the progress bars, and add it to the log."""
    tqdm.write(printable(message))
    LOG.info(printable(message))


def log_path(config: Config) -> Path:
    """Give the log that every run of a study adds to."""
    return config.runs / config.study.name / "study.log"


@dataclass
class Progress:
    """How far the present step of a process has come.

    Attributes:
        on_share: Is told of each share of the step as it is done.
        done: How many of the step's `total` problems or notebooks are done.
        tokens: How many tokens it has written or read since it `started`.
    """

    on_share: Callable[[float], object] = float
    doing: str = "starting"
    done: int = 0
    total: int = 0
    tokens: int = 0
    started: float = field(default_factory=time.monotonic)

    def begin(self, doing: str, total: int = 0) -> None:
        """Start a step."""
        self.doing = doing
        self.total = total
        self.done = 0
        self.tokens = 0
        self.started = time.monotonic()
        LOG.info(f"{doing} ({total} to do)" if total else doing)

    def advance(self, count: int) -> None:
        """Count problems or notebooks as done."""
        self.done += count
        self.on_share(count / self.total)

    def add_tokens(self, count: int) -> None:
        """Count tokens as written or read."""
        self.tokens += count

    def summary(self) -> dict[str, Any]:
        """Give what `study status` shows."""
        rate = self.tokens / max(time.monotonic() - self.started, 1e-3)
        return {"doing": self.doing, "done": self.done, "of": self.total, "rate": rate}


@contextmanager
def _logging(config: Config, who: str) -> Iterator[None]:
    log_path(config).parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(log_path(config), encoding="utf-8")
    layout = "%(asctime)s %(who)s: %(message)s"
    handler.setFormatter(logging.Formatter(layout, defaults={"who": who}))
    LOG.addHandler(handler)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        handler.close()


@contextmanager
def reporting(config: Config, who: str) -> Iterator[Progress]:
    """Log this process, and keep its progress in a file that it holds a lock on.

    The lock goes when the process does, so a killed run is never shown as running.
    """
    path = config.runs / "active" / f"{uuid4().hex}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    progress = Progress()
    ended = threading.Event()

    def write() -> None:
        with suppress(OSError):  # a full disk is reported by the work itself
            state = {"study": config.name, "who": who, **progress.summary()}
            path.with_suffix(".new").write_text(json.dumps(state))
            path.with_suffix(".new").replace(path)

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            write()

    thread = threading.Thread(target=beat, daemon=True)
    with _logging(config, who), FileLock(path.with_suffix(".lock")):
        write()
        thread.start()
        try:
            yield progress
        finally:
            ended.set()
            thread.join()
            path.unlink(missing_ok=True)
            path.with_suffix(".lock").unlink(missing_ok=True)


def active(config: Config) -> list[dict[str, Any]]:
    """Give the progress of each process that is at work under this root."""
    found = []
    for path in sorted(config.runs.glob("active/*.json")):
        try:
            with FileLock(path.with_suffix(".lock"), blocking=False):
                path.unlink(missing_ok=True)  # its process was killed
                path.with_suffix(".lock").unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                found.append(json.loads(path.read_text()))
    return found
