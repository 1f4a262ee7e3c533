"""The `study` command, as a user runs it, on a tiny random model."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from conftest import lay_out

from helpers.config import load_config
from helpers.files import read_record
from helpers.results.verify import verify

STUDY = [str(Path(sys.executable).with_name("study"))]
TINY = ["study=tiny", "study.activations=true"]
OFFLINE = os.environ | {"HF_HUB_OFFLINE": "1"}


def study(folder, *arguments):
    command = [*STUDY, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=OFFLINE, capture_output=True, text=True
    )


def tables(root, pattern="1_scale/*/*.csv"):
    home = root / "results" / "tiny"
    return {path.relative_to(home): path.read_bytes() for path in home.glob(pattern)}


def shards(root):
    return {
        path: path.stat().st_mtime_ns for path in root.glob("store/*/*/[0-9]*.json")
    }


@pytest.fixture(scope="module")
def done(checkpoint, tmp_path_factory):
    """A finished study in which a second model had broken weights."""
    folder = tmp_path_factory.mktemp("pipeline")
    lay_out(folder, str(shutil.copytree(checkpoint(), folder / "weights")))
    broken = shutil.copytree(checkpoint(), folder / "broken")
    (broken / "model.safetensors").write_bytes(b"cut")
    models = folder / "params" / "model"
    (models / "broken.yaml").write_text(json.dumps({"id": str(broken)}))
    (models / "gated.yaml").write_text("{id: nobody/gated, optional: true}")
    result = study(folder, "run", *TINY, "model=broken,gated,tiny")
    assert tables(folder / "data"), result.stderr
    return folder, result


def test_a_failure_names_notebook_model_and_cause_and_stops_no_other(done):
    folder, result = done
    assert result.returncode == 1 and "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.startswith("1_scale failed for broken") and "Cannot load" in last
    assert "gated" in result.stdout and "failed for gated" not in result.stderr
    executed = (folder / "data/results/tiny/1_scale/tiny/notebook.ipynb").read_text()
    assert "image/png" in executed


def test_results_hold_no_local_path_and_lead_back_to_their_inputs(done):
    folder, _ = done
    assert not any(
        str(folder).encode() in data
        for data in tables(folder / "data", "*/*/*").values()
    )
    manifest = read_record(folder / "data/results/tiny/1_scale/tiny/manifest.json")
    inputs = manifest["inputs"]
    fitted = [inputs[about["source"]] for about in inputs.values() if "source" in about]
    states = next(about for about in fitted if about["spec"]["job"] == "replay")
    [traces] = [
        about
        for about in inputs.values()
        if about["digest"] == states["spec"]["traces"]
    ]
    assert (traces["spec"]["engine"], traces["spec"]["precision"]) == (
        "transformers",
        "float32",
    )
    assert inputs[traces["task"]]["spec"]["task"]["reader"] == "chains"


def test_three_kills_and_a_rival_worker_lead_to_the_same_tables(done):
    folder, _ = done
    root, kept = folder / "killed", {}
    command = [*STUDY, "run", *TINY, f"root={root}", "notebook=1_scale"]

    def start(*more):
        return subprocess.Popen(
            [*command, *more], cwd=folder, env=OFFLINE, stderr=subprocess.DEVNULL
        )

    for stage in "traces", "states", "fits":
        rivals = [start(), *([start("stage=gpu")] if stage == "states" else [])]
        while len(list(root.glob(f"store/{stage}/*/[0-9]*.json"))) < 3:
            assert rivals[0].poll() is None
            time.sleep(0.05)
        for process in rivals:
            process.kill()
            process.wait()
        assert kept.items() < shards(root).items()
        kept = shards(root)
    assert start().wait() == 0
    assert kept.items() <= shards(root).items()
    assert tables(root) == tables(folder / "data")


def test_a_bundle_refits_elsewhere_with_no_model(done, tmp_path):
    folder, _ = done
    with tarfile.open(folder / "data/release/tiny/bundle-activations.tar") as bundle:
        bundle.extractall(tmp_path, filter="data")
    for line in (tmp_path / "SHA256SUMS").read_text().splitlines():
        checksum, name = line.split("  ")
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == checksum
    shutil.rmtree(tmp_path / "results")
    before = shards(tmp_path)
    assert not (tmp_path / "store" / "fits").exists()
    moved = (folder / "weights").rename(folder / "away")
    try:
        refit = [f"root={tmp_path}", "stage=notebooks", "notebook=1_scale"]
        result = study(folder, "run", *TINY, *refit)
        other = study(folder, "run", *TINY, *refit, "task.seed=1")
    finally:
        moved.rename(folder / "weights")
    assert result.returncode == 0, result.stderr
    assert (
        tables(tmp_path) == tables(folder / "data")
        and before.items() < shards(tmp_path).items()
    )
    assert other.returncode == 1 and "lacks the prompts of chains" in other.stderr


@pytest.fixture
def copy(done, tmp_path, monkeypatch):
    for name in "params", "data", "figures":
        shutil.copytree(done[0] / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def findings():
    lines, sound = verify(load_config())
    return "\n".join(lines), sound


@pytest.mark.parametrize(
    "pattern",
    [
        "data/results/*/1_scale/*/layers.csv",
        "data/results/*/1_scale/*/manifest.json",
        "data/results/*/1_scale/*/notebook.ipynb",
        "data/store/states/*/00001.safetensors",
        "data/store/traces/*/00000.rows.parquet",
        "data/store/fits/*/00000.json",
        "figures/*/layers.png",
    ],
)
def test_verify_names_a_file_with_one_changed_byte(copy, pattern):
    data = bytearray((path := next(copy.glob(pattern))).read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    said, sound = findings()
    assert not sound and f"changed: {path}" in said


def test_verify_tells_absent_from_stale(copy):
    assert study(copy, "verify").returncode == 0
    shutil.rmtree(copy / "data" / "store")
    said, sound = findings()
    assert sound and "absent here" in said
    settings = copy / "params/study/tiny.yaml"
    settings.write_text(settings.read_text().replace("seeds: 1", "seeds: 2"))
    result = study(copy, "verify")
    assert result.returncode == 1
    assert "stale" in result.stdout and "probe.seeds" in result.stdout


def test_plan_uses_what_was_measured(done):
    finished, more = (
        study(done[0], "plan", *TINY, *extra).stdout for extra in ([], ["task.seed=1"])
    )
    assert finished.splitlines()[1].split()[2:5] == ["9", "0", "True"]
    assert more.splitlines()[1].split()[2:4] == ["5", "4"] and "measured" in more


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["probe.seedz=1"], "probe.seedz"),
        (["probe.geometries=[flat]"], "'flat'"),
        (["task=prontoqa", "task.path=absent.json"], "absent.json does not exist"),
        (["model.id=nobody/nothing"], "Cannot open nobody/nothing"),
    ],
)
def test_bad_input_is_one_line_and_harms_nothing(done, overrides, cause):
    folder, _ = done
    before = shards(folder / "data"), tables(folder / "data")
    result = study(folder, "run", *TINY, *overrides)
    assert result.returncode == 1 and cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert (shards(folder / "data"), tables(folder / "data")) == before
