"""What made a result: settings, code, libraries and hardware, with no local path."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from helpers.files import Damaged, read_record, write_record
from helpers.project import PACKAGE
from helpers.settings import Config
from helpers.store import Entry
from helpers.tasks.selection import described

LIBRARIES = (
    "hyperbolic-reasoning",
    "torch",
    "transformers",
    "tokenizers",
    "bitsandbytes",
    "numpy",
    "scipy",
    "pandas",
    "latex2sympy2-extended",
)
# These say where, when and on what to work. None of them changes a result.
LOCAL_KEYS = {"root", "datasets", "stage", "machine", "model", "notebook", "variant"}
LOCAL_PREFIXES = (
    "machine.",
    "submission",
    "serve.program",
    "serve.arguments",
    "serve.environment",
)


def versions() -> dict[str, str]:
    """Of Python and the libraries that numbers depend on."""
    found = {name: version(name) for name in LIBRARIES}
    return found | {"python": platform.python_version()}


def hardware() -> str:
    """The GPUs in use, or the CPU."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    return f"CPU ({platform.machine()}, {os.cpu_count()} cores)"


def _git(*arguments: str) -> str:
    command = ["git", *arguments]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    return done.stdout.strip()


def commit() -> str | None:
    """Name the commit of the code, and mark it if it has been edited since."""
    if not (PACKAGE.parent / ".git").exists():
        return None
    head = _git("rev-parse", "HEAD")
    edited = _git("status", "--porcelain", "helpers", "params", "notebooks")
    return f"{head}-edited" if edited else head


def without_addresses(override: str) -> str:
    """Blank a server's address, which can hold a host's name or a password."""
    return re.sub(r"""(?<=\burl[=:])\s*['"]?[^\s,}]+""", "-", override)


def _public_path(config: Config, written: str) -> str:
    """Give a path from the project folder, or its last part if it lies outside."""
    path = Path(os.path.normpath(config.project / Path(written).expanduser()))
    if path.is_relative_to(config.project):
        return path.relative_to(config.project).as_posix()
    return path.name


def overrides(config: Config, public: bool = True) -> list[str]:
    """List the overrides that can change a result, by default with no local path."""
    kept = []
    for override in config.overrides:
        key, _, value = override.lstrip("+").partition("=")
        if key in LOCAL_KEYS or key.startswith(LOCAL_PREFIXES):
            continue
        if public and key.endswith((".path", ".id")):
            value = _public_path(config, value.strip("'\""))
        kept.append(without_addresses(f"{key}={value}"))
    return kept


def _places_path(root: Path, folder: Path) -> Path:
    return root / "runs" / "places" / f"{'.'.join(folder.parts[-3:])}.json"


def keep_places(config: Config, folder: Path) -> None:
    """Note on this machine the paths that a result's manifest leaves out."""
    local = [
        override for override in config.overrides if override.startswith("datasets=")
    ]
    local += overrides(config, public=False)
    note = {"public": overrides(config), "local": local}
    write_record(_places_path(config.root, folder), note)


def local_overrides(root: Path, folder: Path, manifest: dict[str, Any]) -> list[str]:
    """Give the overrides of a result, with whole paths if it was made here."""
    with suppress(FileNotFoundError, Damaged):
        note = read_record(_places_path(root, folder))
        if note["public"] == manifest["overrides"]:
            return note["local"]
    return manifest["overrides"]


def settings(config: Config, name: str | None) -> dict[str, Any]:
    """Give the resolved settings that a model's results depend on."""
    if name is None:
        return {}
    model = config.models[name].model_dump(exclude={"server": {"url"}})
    model["id"] = config.models[name].public_id
    elsewhere = {"notebooks", "skip", "activations", "precisions", "fallback"}
    return {
        "study": config.study.model_dump(exclude=elsewhere),
        "precisions": config.study.precisions.get(name, []),
        "model": model,
        "tasks": {name: described(task) for name, task in config.tasks.items()},
        "probe": config.probe.model_dump(),
        "markers": config.markers,
    }


def differences(then: dict, now: dict, prefix: str = "") -> Iterator[str]:
    """Name each present setting whose recorded value is another.

    A setting that an earlier release did not record counts as having been off.
    """
    for key, new in sorted(now.items()):
        old = then.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new, f"{prefix}{key}.")
            yield from (f"{prefix}{key}.{gone}" for gone in old.keys() - new.keys())
        elif old != new and (key in then or new) and key != "credit":
            yield prefix + key


def changed_settings(manifest: dict[str, Any], config: Config) -> list[str]:
    """List the settings that a result used and that differ in `config`."""
    then = dict(manifest["settings"])
    now = settings(config, manifest["model"])
    for each in then, now:
        if "tasks" in each:
            each["tasks"] = {
                name: each["tasks"].get(name) for name in manifest["tasks"]
            }
    return list(differences(then, now))


def record(config: Config, notebook: str, model: str | None) -> dict[str, Any]:
    """The part of a manifest that every notebook has."""
    return {
        "study": config.study.name,
        "notebook": notebook,
        "model": model,
        "rehearsal": config.rehearse,
        "overrides": overrides(config),
        "settings": settings(config, model),
        "commit": commit(),
        "versions": versions(),
        "hardware": hardware(),
    }


def lineage(entry: Entry) -> dict[str, Any]:
    """What a manifest says of one input: its content, and what made it."""
    receipts = entry.receipts()
    seconds = round(sum(receipt["seconds"] for receipt in receipts), 1)
    found = {"digest": entry.digest, "seconds": seconds}
    if entry.name.startswith("fits/"):
        made_by = {
            "version": entry.spec["version"],
            "commit": receipts[0].get("commit"),
        }
        return {**found, "source": entry.spec["source"], **made_by}
    machines = sorted({r["hardware"] for r in receipts if "hardware" in r})
    return found | {"spec": entry.spec, "hardware": machines}
