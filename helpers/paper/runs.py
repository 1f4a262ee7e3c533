"""The paper's table of the models that ran, with their sizes and settings."""

from collections.abc import Iterable

import pandas as pd

from helpers.results.manifest import Manifest


def _main_task(manifest: Manifest) -> str | None:
    """The main task, or else that of the workshop's probes, if a notebook read it."""
    names = map(manifest.settings["study"].get, ["task", "workshop_task"])
    return next((name for name in names if name in manifest.tasks), None)


def _problems_used(manifest: Manifest, task: str) -> int:
    """How many problems of a task a notebook probed."""
    asked = manifest.settings["study"]["problems"]
    return manifest.used.get(task, min(asked, manifest.problems_of(task)["read"]))


def runs_table(manifests: Iterable[Manifest]) -> pd.DataFrame:
    """Each model with the settings that it ran at, a row for each set."""
    rows = []
    for manifest in manifests:
        settings = manifest.settings
        study = settings["study"]
        probe = settings["probe"]
        if (task := _main_task(manifest)) is None:
            continue
        specs = [each.spec for each in manifest.inputs.values()]
        written = {f"{s['engine']}, {s['precision']}" for s in specs if "engine" in s}
        own_limit = settings["model"]["sampling"]["max_new_tokens"]
        rows.append(
            {
                "Model": manifest.subject.label,
                "Training": manifest.subject.training,
                "Weights": manifest.subject.precision,
                "Traces": "; ".join(sorted(written)) or None,
                "Study": study["name"],
                "Task": task,
                "Problems": _problems_used(manifest, task),
                "Token limit": min(study["max_new_tokens"], own_limit),
                "Pool": study["pool"],
                "d, c": f"{probe['dim']}, {probe['curvature']:g}",
                "Seeds, folds": f"{probe['seeds']}, {probe['folds']}",
            }
        )
    table = pd.DataFrame(rows)
    if rows:  # a notebook that reads no traces adds no row of its own
        table["Traces"] = table.Traces.fillna(
            table.groupby(["Model", "Study"]).Traces.transform("first")
        )
    return table.drop_duplicates()
