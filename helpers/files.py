"""Checksums, atomic writes and JSON records that notice when they are altered."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any
from uuid import uuid4

from helpers.errors import StudyError

FORMAT = 1  # of the store, the tables and the manifest


class Damaged(StudyError):
    """A file that no longer matches its checksum."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} does not match its checksum.")


class CannotWrite(StudyError):
    """A disk that is full or read-only, on which no work should go on."""

    def __init__(self, path: Path, error: OSError) -> None:
        super().__init__(
            f"Cannot write {path}: {error.strerror}. Finished work is kept."
        )


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_atomically(path: Path, data: bytes) -> str:
    """Write a file whole or not at all, and return its SHA-256."""
    partial = path.with_name(f".{path.name}.{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise CannotWrite(path, error) from error
    return hashlib.sha256(data).hexdigest()


def read_pin(path: Path) -> dict[str, Any] | None:
    """A record that can be made again: None if absent, and removed if damaged."""
    try:
        return read_record(path) if path.exists() else None
    except Damaged as error:
        path.unlink(missing_ok=True)
        raise StudyError(f"{error} Run again to remake it.") from error


def _sealed(record: dict[str, Any]) -> bytes:
    whole = record | {"checksum": digest(record)}
    return json.dumps(whole, indent=1, sort_keys=True).encode() + b"\n"


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write JSON with the format version and a checksum of its own content."""
    write_atomically(path, _sealed(record | {"format": FORMAT}))


def read_record(path: Path) -> dict[str, Any]:
    """Read what `write_record` wrote, refusing it if any byte differs."""
    data = path.read_bytes()
    try:
        record = json.loads(data)
        del record["checksum"]
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(path) from error
    if _sealed(record) != data:
        raise Damaged(path)
    if record["format"] > FORMAT:
        raise StudyError(f"{path} was written by a later release. Upgrade to open it.")
    return record
