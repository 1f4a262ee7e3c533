"""Finds the settings that differ between results which are shown together."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

COLUMNS = ["setting", "value", "models"]
NOT_COMPARED = {"study.name", "study.shard", "study.tasks", "study.replications"}
# Each model samples as its makers advise, so these differ by design.
OWN = "sampling."


def _flat(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif f"{prefix}{key}" not in NOT_COMPARED and key != "credit":
            yield f"{prefix}{key}", str(value)


def _recorded(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Give each setting behind a result, as a dotted name and a value."""
    settings = manifest["settings"]
    yield from _flat({key: settings[key] for key in ("study", "probe", "markers")})
    yield "weights", settings["model"]["precision"]
    for task, entry in manifest["tasks"].items():
        yield from _flat(settings["tasks"][task], f"tasks.{task}.")
        content = manifest["inputs"][entry]["spec"]["content"]
        yield f"problems of {task}", content[:8]
    for name, about in manifest["inputs"].items():
        if name.startswith("traces/"):
            spec = about["spec"]
            yield "traces by", f"{spec['engine']} at {spec['precision']}"
            yield from _flat(spec["sampling"], OWN)
    fits = [about for about in manifest["inputs"].values() if "source" in about]
    if fits:
        yield "probe version", str(max(about.get("version", 1) for about in fits))


def differences(manifests: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Give a row for each value of each setting that has several, with its models."""
    rows = [
        (setting, value, manifest["about"]["label"])
        for manifest in manifests
        for setting, value in set(_recorded(manifest))
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).drop_duplicates()
    table = table[table.groupby("setting").value.transform("nunique") > 1]
    joined = table.groupby(["setting", "value"], as_index=False).agg(", ".join)
    return joined.reindex(columns=COLUMNS)
