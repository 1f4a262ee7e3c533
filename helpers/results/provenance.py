"""What made a result: settings, code, libraries and hardware, with no local path."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from helpers.project import PACKAGE
from helpers.settings import Config, public_id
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
    "math-verify",
)
LOCAL_KEYS = {"root", "datasets", "stage", "machine", "model", "notebook"}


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


def overrides(config: Config) -> list[str]:
    """The overrides that can change a result, with paths cut to their last part."""
    kept = []
    for override in config.overrides:
        key, _, value = override.lstrip("+").partition("=")
        if key in LOCAL_KEYS or key.startswith("machine."):
            continue
        if key.endswith(".path"):
            value = Path(value.strip("'\"")).name
        elif key.endswith(".id"):
            value = public_id(value.strip("'\""))
        kept.append(f"{key}={'-' if key.endswith('.url') else value}")
    return kept


def settings(config: Config, name: str | None) -> dict[str, Any]:
    """Give the resolved settings that a model's results depend on."""
    if name is None:
        return {}
    model = config.models[name].model_dump(exclude={"server": {"url"}})
    model["id"] = config.models[name].public_id
    elsewhere = {"notebooks", "skip", "activations", "precisions"}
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
