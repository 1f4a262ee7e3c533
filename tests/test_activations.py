"""Saved activations are read rightly, or the reader asks."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

from helpers import StudyError
from helpers.analysis.activations import Activations, read_activations
from helpers.study.audit import SavedStates

LAYERS = np.random.default_rng(0).normal(size=(11, 6, 4)).astype("f4")
T = torch.tensor(LAYERS)
IDS = torch.arange(24).view(6, 4)
SAVED = {
    "list": list(T),
    "labelled": {"depth": torch.arange(6), "states": T},
    "beside ids": {
        "hidden_states": T,
        "input_ids": IDS,
        "logits": T[0],
        "mask": 1.0 * IDS,
    },
    "from the end": {k - 11: T[k] for k in reversed(range(11))},
    "hyphens": {f"layer-{k}": T[k] for k in range(11)},
    "nested": {"out": {f"blocks.{k}.hook": T[k] for k in range(11)}, "n_layers": 11},
    "numpy": {"states": LAYERS, "names": [np.str_("a")], "count": np.int64(3)},
    "a list of rows": list(T.swapaxes(0, 1)),
    "a list of batches": [{"h": T[:, k : k + 2].swapaxes(0, 1)} for k in (0, 2, 4)],
}


@pytest.mark.parametrize("name", SAVED)
def test_every_layout_gives_the_layers_in_order(tmp_path, name):
    torch.save(SAVED[name], tmp_path / "a.pt")
    layers = read_activations(tmp_path / "a.pt", 6)
    np.testing.assert_array_equal(list(layers.values()), LAYERS)


def test_every_kind_of_file_and_a_folder_of_batches(tmp_path):
    np.save(tmp_path / "a.npy", LAYERS)
    np.savez(tmp_path / "a.npz", acts=LAYERS.swapaxes(0, 1), labels=np.arange(6))
    save_file(
        {f"layer_{k}": x for k, x in enumerate(LAYERS)}, tmp_path / "a.safetensors"
    )
    (tmp_path / "batches").mkdir()
    for k, layer in enumerate(LAYERS):
        for first, rows in (0, slice(2)), (2, slice(2, 5)), (10, slice(5, 6)):
            np.save(tmp_path / f"batches/layer_{k}_{first}.npy", layer[rows])
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(list(read_activations(path, 6).values()), LAYERS)
    (tmp_path / "batches/layer_3_2.npy").unlink()
    with pytest.raises(StudyError, match="every batch present"):
        read_activations(tmp_path / "batches", 6)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ({"states": argparse.Namespace()}, "could run code"),
        ({"states": np.array([{}], object)}, "could run code"),
        (torch.ones(6, 6, 4), "either of its first two axes"),
        (torch.ones(5, 4), "the task has 6 rows"),
        ({"input_ids": IDS}, "no array of floats"),
        ({"logits": T[0]}, "`array`: logits"),
        ({"mlp": T[0], "resid": T[1]}, "`array`: mlp, resid"),
        ({"seed_1": T[0], "seed_2": T[1]}, "may not be layers"),
        ({"qwen_7b": T[0], "qwen_14b": T[1]}, "may not be layers"),
        ({"a_1": T[0], "a_2": T[1, :, :2]}, "may not be layers"),
        ({"masked_mean": T[0], "embeddings": T[1]}, "`array`: masked_mean, embeddings"),
        ({"attention": T[0], "mlp": T[1]}, "`array`: attention, mlp"),
        ({"layer_1": T[0, :3], "layer_2": T[1, :3]}, "do not join"),
        ({"h": T[:4].swapaxes(0, 1), "padding_mask": IDS > 20}, "attention_mask"),
        ({"h": T[:4].swapaxes(0, 1), "input_ids": IDS.clamp(max=21)}, "attention_mask"),
        ({"h": T[:4].swapaxes(0, 1), "lengths": [4, 4, 3, 2, 4, 1]}, "attention_mask"),
        ({-1: T[0], 5: T[1]}, "`layer`: -1, 5"),
    ],
)
def test_a_file_that_could_run_code_or_is_ambiguous_is_refused(tmp_path, saved, cause):
    torch.save(saved, tmp_path / "a.pt")
    with pytest.raises(StudyError, match=cause):
        read_activations(tmp_path / "a.pt", 6)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    np.save(tmp_path / "object.npy", np.array([{}], object))
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04")
    for name in "object.npy", "cut.npz", "absent.npy", "absent.pt", "states.h5":
        with pytest.raises(StudyError, match=name):
            read_activations(tmp_path / name, 6)


def test_options_choose_the_array_and_the_layer(tmp_path):
    torch.save({"mlp": {3: T[0], 7: T[1]}, "resid": T[2]}, tmp_path / "a.pt")
    saved = Activations(tmp_path / "a.pt", 6, "mlp")
    assert (saved.array, saved.layer(), saved.layer(3)) == ("mlp/#", "7", "3")
    assert (saved.states("3") == LAYERS[0]).all()
    with pytest.raises(StudyError, match="Choose from: 3, 7"):
        saved.layer(4)


LENGTHS = [3, 5, 2, 4, 5, 1]
RAGGED = [T[:length, row] for row, length in enumerate(LENGTHS)]
MASK = torch.arange(5) < torch.tensor(LENGTHS)[:, None]
TOKENS = T[:5].swapaxes(0, 1)
LEFT = torch.stack([x.roll(5 - n, 0) for x, n in zip(TOKENS, LENGTHS, strict=True)])
PER_TOKEN = {
    "zeros": {"activations": {27: TOKENS * MASK[..., None]}},
    "a mask": {"hidden_states": (0 * TOKENS, TOKENS), "attention_mask": MASK.long()},
    "a mask on the left": {"h": LEFT, "attention_mask": MASK.flip(1)},
    "four axes": {"h": torch.stack([0 * TOKENS, TOKENS]), "mask": MASK},
    "batches with masks": {
        f"{name}_{k}": x[k : k + 2]
        for k in (0, 2, 4)
        for name, x in [("hidden", TOKENS), ("mask", MASK)]
    },
    "one for each row": {f"sample_{k}": x[None] for k, x in enumerate(RAGGED)},
    "ragged": {"h": RAGGED},
    "ragged, by layer": {"h": [torch.stack([0 * x, x]) for x in RAGGED]},
}


@pytest.mark.parametrize("name", PER_TOKEN)
def test_tokens_are_pooled_without_their_padding(tmp_path, name):
    words = [["ĠSo", "also", "▁wait", "a", "b"][:length] for length in LENGTHS]
    torch.save({**PER_TOKEN[name], "tokens": words}, tmp_path / "a.pt")
    saved = Activations(tmp_path / "a.pt", 6, markers=["so", "wait"])
    expected = {
        "padded": [x.sum(0) / 5 for x in RAGGED],
        "mean": [x.mean(0) for x in RAGGED],
        "last": [x[-1] for x in RAGGED],
        "thinking": [x[:3:2].mean(0) for x in RAGGED],
    }
    for pool, states in expected.items():
        np.testing.assert_allclose(saved.states(saved.layer(), pool), states, atol=1e-6)
    assert saved.lengths(saved.layer()).tolist() == LENGTHS


@pytest.mark.parametrize("tokens", [IDS, [["a"] * 4] * 6])
def test_saved_tokens_show_their_axis_and_equal_lengths_show_nothing(tmp_path, tokens):
    torch.save({"h": TOKENS[:, :4], "tokens": tokens}, tmp_path / "a.pt")
    saved = Activations(tmp_path / "a.pt", 6)
    assert saved.layers == ["0"] and saved.lengths("0") is None


def test_depths_saved_with_each_layer_do_not_make_the_layers_rows(tmp_path):
    layers = {k: {"h": T[k], "depths": torch.arange(6)} for k in (2, 4)}
    for k, saved in layers.items():
        torch.save(saved, tmp_path / f"layer_{k}.pt")
    saved = Activations(tmp_path)
    assert (saved.rows, saved.layers) == (6, ["2", "4"])
    torch.save(layers, tmp_path / "bare.pt")
    with pytest.raises(StudyError, match="layers or batches"):
        Activations(tmp_path / "bare.pt")


def test_depths_that_disagree_with_the_task_file_are_an_error(tmp_path):
    torch.save({"h": T[0], "depths": [1, 2, 3, 1, 2, 3]}, tmp_path / "a.pt")
    rows = [json.dumps({"prompt": f"P{k}", "depth": k // 2 + 1}) for k in range(6)]
    (tmp_path / "task.jsonl").write_text("\n".join(rows))
    with pytest.raises(StudyError, match="row 1 different depths"):
        SavedStates(tmp_path / "a.pt", tmp_path / "task.jsonl")


def test_the_command_audits_the_workshops_layout_from_any_folder(tmp_path):
    rng = np.random.default_rng(0)
    depth = np.arange(100) % 5 + 1
    noise = rng.normal(size=(100, 6, 128))
    is_real = (np.arange(6) < rng.integers(5, 7, (100, 1)))[..., None]
    held = 60 * (noise + depth[:, None, None] * rng.normal(size=128) / 4)
    layers = {k: torch.tensor(x * is_real) for k, x in {8: noise, 27: held}.items()}
    torch.save(
        {"activations": layers, "metadata": {"depths": list(depth)}}, tmp_path / "a.pt"
    )
    command = [Path(sys.executable).with_name("study"), "audit", "a.pt", "--seeds", "1"]
    said = subprocess.check_output(
        [*command, "--csv", "out.csv", "--figure", "out.png"], cwd=tmp_path, text=True
    )
    assert "layer 27 (it has 2), the pool `padded`" in said and "pool `mean`" in said
    answers = pd.read_csv(tmp_path / "out.csv", index_col=0).answer
    assert answers.index.name == "question" and set(answers) == {"yes"}
    assert (tmp_path / "out.png").stat().st_size > 10_000
    early = SavedStates(tmp_path / "a.pt", layer=8).audit(seeds=1).answer
    assert early["signal"] != "yes" != early["rescaling"]


def test_the_sample_files_give_their_right_values(samples):
    folder = samples / "cases/open/activations"
    if not folder.is_dir():
        pytest.skip("the samples have no saved activations")
    layers = {"beside_ids.pt": "0", "layer_order.pt": "-3 -2 -1", "nested.pt": "0 1 2"}
    layers.update({"with_extras.pt": "0", "archive.npz": "0 1 2", "batches": "4 8"})
    for name, expected in layers.items():
        saved = SavedStates(folder / name, folder / "task.jsonl")
        assert saved.file.layers == expected.split()
        own = saved.arguments(None)
        correlations = np.corrcoef(own["target"], own["states"].T)[0, 1:]
        assert own["states"].shape == (60, 24) and abs(correlations).max() > 0.6
    whole, split = (SavedStates(folder / n) for n in ("workshop.pt", "workshop_layers"))
    assert (
        whole.arguments("padded")["states"] == split.arguments("padded")["states"]
    ).all()
    answers = whole.audit(seeds=2).answer
    assert set(answers[["signal", "workshop_gap", "rescaling"]]) == {"yes"}
