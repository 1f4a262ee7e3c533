"""How far a process has come, and what it tells the user."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from helpers.redaction import printable, redacted

LOG = logging.getLogger("study")
LOG.setLevel(logging.INFO)
LOG.propagate = False


def ignore(_: object) -> None:
    """Stands for a callback that nobody has set."""


def say(message: str) -> None:
    """Print a message above the progress bars, and add it to the log."""
    shown = printable(redacted(message))
    tqdm.write(shown)
    LOG.info(shown)


@dataclass
class Progress:
    """How far the present step of a process has come.

    Attributes:
        on_share: Is told of each share of the step as it is done.
        done: How many of the step's `total` problems or notebooks are done.
        tokens: How many tokens it has written or read since it `started`.
    """

    on_share: Callable[[float], object] = ignore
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
        """What `study status` shows."""
        rate = self.tokens / max(time.monotonic() - self.started, 1e-3)
        return {"doing": self.doing, "done": self.done, "of": self.total, "rate": rate}
