"""Fetches the next model's weights while one is read, and drops those that are done."""

import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from helpers.environment import GB
from helpers.errors import StudyError
from helpers.models import downloads
from helpers.models.model import Model

Checkpoint = tuple[str, str]  # a hub id and a revision


def _checkpoint(model: Model) -> Checkpoint:
    return model.settings.id, model.checkpoint.revision


class Fetcher:
    """The downloads of some models, in the order in which those will run.

    A download that fails is left to the model's own loading, which reports it.
    """

    def __init__(self, models: list[Model], drop: bool) -> None:
        self.unfinished = {m.name: m for m in models if downloads.is_on_hub(m.settings)}
        self.drop = drop
        self._running: set[str] = set()
        self._fetches: dict[Checkpoint, Future] = {}
        self._pool = ThreadPoolExecutor(1)
        self._changed = threading.Condition()

    def _shortfall(self, model: Model) -> float:
        """The bytes that the disk lacks for a model, beside downloads under way."""
        wanted = {
            _checkpoint(each): downloads.missing_bytes(each.settings, each.shape)
            for each in self.unfinished.values()
            if each is model or _checkpoint(each) in self._fetches
        }
        return sum(wanted.values()) - shutil.disk_usage(downloads.cache()).free

    def _start(self, model: Model) -> Future:
        key = _checkpoint(model)
        if key not in self._fetches:
            is_missing = downloads.missing_bytes(model.settings, model.shape)
            fetch = downloads.fetch if is_missing else lambda *_: None
            self._fetches[key] = self._pool.submit(fetch, *key)
        return self._fetches[key]

    def before(self, name: str) -> None:
        """Wait for a model's weights, and start on the next if the disk has room."""
        if (model := self.unfinished.get(name)) is None:
            return
        with self._changed:
            while self.drop and self._running and self._shortfall(model) > 0:
                self._changed.wait()
            if (shortfall := self._shortfall(model)) > 0:
                raise StudyError(
                    f"Its weights need {shortfall / GB:.1f} GB more than is free in "
                    f"{downloads.cache()}."
                )
            self._running.add(name)
            own = self._start(model)
            waiting = self.unfinished.values()
            later = [each for each in waiting if _checkpoint(each) not in self._fetches]
            if later and self._shortfall(later[0]) <= 0:
                self._start(later[0])
        wait([own])

    def after(self, name: str, is_whole: bool) -> None:
        """Drop a model's weights, if that was asked for and nothing else needs them."""
        with self._changed:
            self._running.discard(name)
            if is_whole and (model := self.unfinished.pop(name, None)):
                needed = set(map(_checkpoint, self.unfinished.values()))
                if self.drop and _checkpoint(model) not in needed:
                    downloads.drop(*_checkpoint(model))
            self._changed.notify_all()
