"""Notes which entries were made for notebooks that have not yet read them.

A result's manifest vouches for its inputs. Until there is one, these notes keep
`study clean` from deleting what a run with its own overrides has paid for. They are in
the store, so that they travel with it.
"""

from pathlib import Path

from helpers.config.overrides import recorded, trial
from helpers.files import read_record, write_record
from helpers.models.model import Model
from helpers.passes.base import Job
from helpers.store import Entry, pin_path


def _note(model: Model, job: Job) -> Path:
    config = model.config
    key = [config.study.name, trial(recorded(config.overrides)), model.name, str(job)]
    return pin_path(config.store, "awaited", key)


def mark_awaited(model: Model, job: Job, entry: Entry) -> None:
    """Note that a run is making an entry for its notebooks."""
    write_record(_note(model, job), {"entry": entry.name})


def mark_read(model: Model, job: Job) -> None:
    """Drop that note, once a manifest names the entry."""
    _note(model, job).unlink(missing_ok=True)


def awaited(store: Path) -> set[str]:
    """The names of the entries that still wait for their notebooks."""
    return {read_record(path)["entry"] for path in store.glob("pins/awaited-*.json")}
