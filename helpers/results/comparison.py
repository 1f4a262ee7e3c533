"""Finds the settings that differ between results which are shown together."""

from collections.abc import Iterable, Iterator

import pandas as pd

from helpers.config.overrides import Effect, effect
from helpers.results.manifest import Manifest, flattened

COLUMNS = ["setting", "value", "models"]
# Each model samples as its makers advise, so these differ by design.
OWN = "sampling."


def _recorded(manifest: Manifest) -> Iterator[tuple[str, object]]:
    """Each setting behind a result, as a dotted name and a value."""
    settings = manifest.settings
    yield from flattened({key: settings[key] for key in ("study", "probe", "markers")})
    yield "weights", settings["model"]["precision"]
    for task in manifest.tasks:
        yield from flattened(settings["tasks"][task], f"tasks.{task}.")
        yield f"problems of {task}", manifest.problems_of(task)["content"][:8]
    for each in manifest.inputs.values():
        if "engine" in each.spec:
            yield "traces by", f"{each.spec['engine']} at {each.spec['precision']}"
            yield from flattened(each.spec["sampling"], OWN)
    if fits := [each for each in manifest.inputs.values() if not each.spec]:
        yield "probe version", max(each.version for each in fits)


def differing_settings(manifests: Iterable[Manifest]) -> pd.DataFrame:
    """A row for each value of each setting that has several, with its models."""
    rows = [
        (setting, str(value), manifest.subject.label)
        for manifest in manifests
        for setting, value in _recorded(manifest)
        if effect(setting) is Effect.VALUES
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).drop_duplicates()
    table = table[table.groupby("setting").value.transform("nunique") > 1]
    joined = table.groupby(["setting", "value"], as_index=False).agg(", ".join)
    return joined.reindex(columns=COLUMNS)
