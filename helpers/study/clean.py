"""`study clean`: what takes up the disk, and what of it can safely be deleted."""

from pathlib import Path

import pandas as pd

from helpers.errors import StudyError, unknown
from helpers.passes.traces.archive import Archive
from helpers.settings import Config
from helpers.store import Entry
from helpers.study.heartbeat import active
from helpers.study.needed import Needed

MB = 1e6
# What can be deleted, where it is under the root, and what it costs to get back.
KINDS = {
    "traces": ("store/traces/*", "nothing, since other folders hold them too"),
    "states": ("store/states/*", "one pass of the model"),
    "fits": ("store/fits/*", "fitting, with no model"),
    "replaced": ("replaced/*", "a run under the old settings"),
    "rehearsal": ("rehearsal", "a rehearsal"),
}


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _name(folder: Path) -> str:
    return Entry(folder, {}).name


def _named_folder(config: Config, asked: str) -> Path:
    """The entry that is named as traces/KEY, as KEY, or by its path."""
    for kind in "traces", "states", "fits":
        for folder in config.store.glob(f"{kind}/*/"):
            is_path = Path(asked).resolve() == folder.resolve()
            if is_path or asked.rstrip("/") in (_name(folder), folder.name):
                return folder
    raise unknown(
        "kind or folder to delete", asked, [*KINDS, "traces/KEY", "states/KEY"]
    )


def _copies(unread: list[Path], staying: set[str]) -> list[Path]:
    """The folders of traces whose every token survives in one that stays."""
    found = []
    for folder in sorted(unread, key=_size):
        others = staying - {_name(folder)}
        has_spec = (folder / "spec.json").exists()
        if has_spec and Archive(Entry.open(folder)).survives(others):
            found.append(folder)
            staying = others
    return found


def _only_copy(folder: Path) -> str:
    line = f"  {_name(folder)}, {_size(folder) / MB:,.1f} MB"
    if not (folder / "spec.json").exists():
        return line
    spec = Entry.open(folder).spec
    return f"{line}: {spec['model']} by {spec['engine']} at {spec['precision']}"


def clean(config: Config, delete: list[str]) -> str:
    """Report the disk in use, and delete the folders named or the spare of a kind."""
    named = {_named_folder(config, asked) for asked in delete if asked not in KINDS}
    if delete and active(config.layout):
        raise StudyError("A run is using this root, so nothing was deleted.")
    needed = Needed(config)
    faults = " ".join(needed.unreadable)
    if delete and faults:
        raise StudyError(f"Nothing was deleted, since not all could be read. {faults}")

    rows = []
    doomed = set(named)
    only_copies = []
    for kind, (pattern, price) in KINDS.items():
        folders = sorted(config.root.glob(f"{pattern}/"))
        unread = [f for f in folders if not faults and _name(f) not in needed.names]
        spare = unread
        if kind == "traces":
            spare = _copies(unread, {_name(f) for f in folders if f not in named})
            only_copies = [f for f in unread if f not in spare and f not in named]
        if kind in delete:
            doomed.update(spare)
        rows.append(
            {
                "kind": kind,
                "MB": sum(map(_size, folders)) / MB,
                "unneeded MB": sum(map(_size, spare)) / MB,
                "unneeded folders": len(spare),
                "deleted": "yes" if kind in delete else "no",
                "getting it back takes": price,
            }
        )
    for folder in doomed:
        Entry(folder, {}).remove()

    lines = [pd.DataFrame(rows).to_string(index=False, float_format="{:,.1f}".format)]
    if only_copies:
        lines.append("No study reads these traces, but they are the only copies.")
        lines.append("Each is deleted only if you name it, as in --delete traces/KEY:")
        lines += map(_only_copy, only_copies)
    lines += [f"Deleted {_name(folder)}." for folder in sorted(named)]
    lines.append(f"{config.root} now takes {_size(config.root) / MB:,.1f} MB.")
    if faults:
        lines.append(f"Nothing counts as unneeded while these cannot be read. {faults}")
    elif not delete:
        lines.append(
            "Nothing was deleted. --delete KIND deletes the unneeded of a kind."
        )
    return "\n".join(lines)
