"""An output that changes needs a new version, or the store would return the old one.

Each version's output is recorded in fixtures/versions/ when it is first seen here.
Commit that file, and delete the one before it.
"""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import maker, tiny_shape
from safetensors.numpy import load_file

from helpers.jobs import fits
from helpers.models.tiny import make_checkpoint
from helpers.passes import pass_names
from helpers.passes.base import Job
from helpers.probes import engine, planted
from helpers.probes.targets import graph_target, matrix_target
from helpers.probes.workshop import Recipe

RECORDED = Path(__file__).parent / "fixtures" / "versions"
TASKS = {"patching": "chains_matched", "nodes": "trees_7", "statements": "trees_7"}
PROTOCOLS = {
    "matched": [None],
    "workshop": [Recipe("euclidean", "raw"), Recipe("poincare", "normalised")],
}


def summary(values):
    """Two numbers that change with the size of the values, and with their order."""
    values = np.nan_to_num(np.hstack([np.ravel(v) for v in values]).astype(float))
    weights = np.random.default_rng(0).uniform(size=len(values))
    return [np.abs(values).sum(), weights @ np.abs(values)]


def output_of(entry):
    found = {}
    for path in sorted(entry.folder.glob("00000.*.parquet")):
        for name, column in pd.read_parquet(path).items():
            if not isinstance(column.iloc[0], str):
                found[f"{path.stem}.{name}"] = summary(column.dropna().tolist() or [0])
    for path in entry.folder.glob("00000.safetensors"):
        found.update({name: summary([x]) for name, x in load_file(path).items()})
    return found


def changes(name, version, output, tolerance):
    """Name the parts of an output that differ from those recorded for its version."""
    path = RECORDED / f"{name}-{version}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        lines = [f"{json.dumps(key)}: {json.dumps(x)}" for key, x in output.items()]
        path.write_text("{\n" + ",\n".join(sorted(lines)) + "\n}\n")
        pytest.fail(f"Recorded {path.name}. Commit it.")
    recorded = json.loads(path.read_text())
    return sorted(recorded.keys() ^ output.keys()) or [
        key
        for key in recorded
        if not np.allclose(output[key], recorded[key], rtol=tolerance, atol=1e-4)
    ]


@pytest.mark.parametrize("name", pass_names())
def test_a_pass_keeps_its_output_or_raises_its_version(project, name):
    job = Job(name, TASKS.get(name, "chains"))
    model = project / "reasoner"  # which writes marker words
    make_checkpoint(model, tiny_shape("qwen2"), reasoning=True)
    sizes = "study.problems=10", "study.tasks=[trees_7]", "study.max_new_tokens=12"
    entry = maker(f"model.id={model}", *sizes).ensure(job)
    assert not changes(name, job.model_pass.version, output_of(entry), 1e-3)


def probe_changes(protocol):
    states, distances = planted.plant("hyperbolic")
    targets = {"points": matrix_target(distances)}
    if protocol == "matched":  # on graphs, no regression can take the probe's place
        starts = range(0, len(states), 10)
        blocks = [distances[k : k + 10, k : k + 10] for k in starts]
        targets["graphs"] = graph_target(blocks)
    config = maker("probe.max_steps=40").model.config
    output = {}
    for (kind, target), recipe in product(targets.items(), PROTOCOLS[protocol]):
        table = fits.stored_fits(
            config.store, config.probe, states, target, None, recipe
        ).table()
        for geometry, rows in table.groupby("geometry"):
            for score in "spearman", "stress", "distortion", "influence":
                output[f"{kind}.{geometry}.{score}"] = summary(rows[score])
    return changes(protocol, fits.VERSIONS[protocol], output, 1e-2)


@pytest.mark.parametrize("protocol", fits.VERSIONS)
def test_a_protocol_keeps_its_fits_or_raises_its_version(project, protocol):
    assert not probe_changes(protocol)


def test_an_edited_optimiser_is_noticed(project, monkeypatch):
    monkeypatch.setattr(engine, "RATE", 0.9 * engine.RATE)
    assert probe_changes("matched")


def test_a_new_version_has_a_new_place_in_the_store(project, monkeypatch):
    job = Job("prompts", "chains")
    before = maker().stored.entry(job).name
    monkeypatch.setattr(job.model_pass, "version", job.model_pass.version + 1)
    assert maker().stored.entry(job).name != before
