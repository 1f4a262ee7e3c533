"""Shards of tables and arrays, in folders named by all that determines them."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from filelock import FileLock
from safetensors import safe_open

from helpers.errors import StudyError
from helpers.files import (
    FORMAT,
    Damaged,
    digest,
    file_digest,
    read_record,
    write_atomically,
    write_record,
)


@dataclass
class Shard:
    """One unit of work. `notes` say how it was made, and go in its receipt."""

    tables: dict[str, pd.DataFrame]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One folder of the store. A shard exists once its receipt is written.

    Attributes:
        folder: `store/<kind>/<hash of spec>`.
        spec: Everything that determines the content, with the number of `shards`.
    """

    folder: Path
    spec: dict[str, Any]

    @classmethod
    def at(cls, store: Path, kind: str, spec: dict, shards: int = 1) -> "Entry":
        """The entry that `spec` names, whether or not it has been made."""
        spec = spec | {"shards": shards, "format": FORMAT}
        return cls(store / kind / digest(spec)[:20], spec)

    @classmethod
    def open(cls, folder: Path) -> "Entry":
        """An entry that is already stored."""
        return cls(folder, read_record(folder / "spec.json"))

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def store(self) -> Path:
        return self.folder.parent.parent

    @property
    def digest(self) -> str:
        """A hash of the content of every shard."""
        return digest([receipt["files"] for receipt in self.receipts()])

    def receipt_path(self, index: int) -> Path:
        return self.folder / f"{index:05}.json"

    def receipt_paths(self) -> list[Path]:
        """The receipt of each finished shard."""
        return sorted(self.folder.glob("[0-9]*.json"))

    def remove(self) -> None:
        """Delete the folder. Receipts go first, so that no part counts as whole."""
        for path in self.receipt_paths():
            path.unlink()
        shutil.rmtree(self.folder)

    def missing(self) -> list[int]:
        """The shards still to make."""
        shards = range(self.spec["shards"])
        return [index for index in shards if not self.receipt_path(index).exists()]

    def receipts(self) -> list[dict[str, Any]]:
        """Checksums, seconds and notes of the finished shards."""
        return [read_record(path) for path in self.receipt_paths()]

    def damage(self) -> Iterator[tuple[Path, Path]]:
        """Each file that is altered or lost, after the record that vouches for it."""
        for path in sorted(self.folder.glob("*.json")):
            try:
                files = read_record(path).get("files", {})
            except Damaged:
                yield path, path
                continue
            for name, expected in files.items():
                file = self.folder / name
                if not file.exists() or file_digest(file) != expected:
                    yield path, file

    def check(self) -> None:
        """Stop at damage, leaving the damaged shards marked as not made."""
        if found := list(self.damage()):
            for record, _ in found:
                record.unlink(missing_ok=True)
            files = ", ".join(str(file) for _, file in found)
            raise StudyError(f"Damaged shard: {files}. Run again to remake it.")

    def write_spec(self) -> None:
        """Write `spec.json`, unless it is there."""
        if not (self.folder / "spec.json").exists():
            write_record(self.folder / "spec.json", self.spec)

    def fill(self, make: Callable[[int], Shard]) -> "Entry":
        """Make each missing shard, unless another worker gets there first."""
        self.check()
        self.write_spec()
        for index in self.missing():
            with FileLock(self.folder / f".{index:05}.lock"):
                if not self.receipt_path(index).exists():
                    start = time.perf_counter()
                    shard = make(index)
                    self._write(index, shard, time.perf_counter() - start)
        return self

    def _write(self, index: int, shard: Shard, seconds: float) -> None:
        for leftover in self.folder.glob(f".{index:05}.*.partial"):
            leftover.unlink()
        parts = {
            f"{index:05}.{name}.parquet": table.to_parquet(index=False)
            for name, table in shard.tables.items()
        }
        if shard.arrays:
            arrays = {k: np.ascontiguousarray(v) for k, v in shard.arrays.items()}
            parts[f"{index:05}.safetensors"] = safetensors.numpy.save(arrays)
        files = {k: write_atomically(self.folder / k, v) for k, v in parts.items()}
        receipt = {"files": files, "seconds": round(seconds, 3)} | shard.notes
        write_record(self.receipt_path(index), receipt)

    def table(self, name: str = "rows", shard: int | None = None) -> pd.DataFrame:
        """One table, from one shard or from all in order."""
        if shard is not None:
            return pd.read_parquet(self.folder / f"{shard:05}.{name}.parquet")
        paths = sorted(self.folder.glob(f"[0-9]*.{name}.parquet"))
        return pd.concat(map(pd.read_parquet, paths), ignore_index=True)

    def array(self, name: str) -> np.ndarray:
        """One array, joined over the shards that have it. No other array is read."""
        parts = []
        for path in sorted(self.folder.glob("[0-9]*.safetensors")):
            with safe_open(path, "numpy") as file:
                if name in set(file.keys()):
                    parts.append(file.get_tensor(name))
        if not parts:
            raise StudyError(f"{self.folder} holds no array named {name!r}.")
        return np.concatenate(parts)


def entries(store: Path, kind: str = "*") -> list[Entry]:
    """Every stored entry of a kind."""
    return [Entry.open(p.parent) for p in sorted(store.glob(f"{kind}/*/spec.json"))]


def readable_entries(store: Path, kind: str) -> Iterator[Entry]:
    """The entries of a kind whose spec is sound. A run that needs another mends it."""
    for path in sorted(store.glob(f"{kind}/*/spec.json")):
        with suppress(Damaged):
            yield Entry.open(path.parent)


def pin_path(store: Path, kind: str, key: object) -> Path:
    """The place of a small record, such as the revision behind a model's id."""
    return store / "pins" / f"{kind}-{digest(key)[:20]}.json"
