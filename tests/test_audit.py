"""Activations that a user brings to `helpers.audit`."""

import argparse

import networkx as nx
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import helpers
from helpers import StudyError
from helpers.analysis.activations import read_activations

LAYERS = np.random.default_rng(0).normal(size=(11, 6, 4)).astype("f4")
SAVERS = {
    "stack.npy": lambda path: np.save(path, LAYERS),
    "rows_first.npy": lambda path: np.save(path, LAYERS.swapaxes(0, 1)),
    "named.safetensors": lambda path: save_file(
        {f"layer_{k}": layer for k, layer in enumerate(LAYERS)}, path
    ),
    "list.pt": lambda path: torch.save(list(torch.tensor(LAYERS)), path),
    "labelled.pt": lambda path: torch.save(
        {"depth": torch.arange(6), "states": torch.tensor(LAYERS)}, path
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_layout_gives_the_layers_in_order(tmp_path, name):
    SAVERS[name](tmp_path / name)
    layers = read_activations(tmp_path / name, 6)
    np.testing.assert_array_equal(list(layers.values()), LAYERS)


def test_a_file_that_could_run_code_or_is_ambiguous_is_refused(tmp_path):
    torch.save({"states": argparse.Namespace()}, tmp_path / "object.pt")
    np.save(tmp_path / "object.npy", np.array([{}], object))
    np.save(tmp_path / "square.npy", np.zeros((6, 6, 4)))
    np.save(tmp_path / "short.npy", np.zeros((5, 4)))
    for name, cause in {
        "object.pt": "could run code",
        "object.npy": "Cannot read",
        "square.npy": "either of its first two axes",
        "short.npy": "the task has 6 rows",
        "absent.npy": "Cannot read",
        "states.h5": "must be one of",
    }.items():
        with pytest.raises(StudyError, match=cause):
            read_activations(tmp_path / name, 6)


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (np.arange(39) % 5, {}, "shape"),
        (np.arange(40) % 5, {"lengths": [1, 2]}, "lengths must be 40"),
        (np.arange(40) % 5, {"seeds": 0}, "seeds"),
        ([nx.cycle_graph(4, nx.DiGraph)] * 10, {}, "has a cycle"),
        ([nx.path_graph(4)] * 10, {}, "DiGraph"),
    ],
)
def test_bad_input_to_the_audit_names_the_cause(target, options, cause):
    states = np.random.default_rng(0).normal(size=(40, 4))
    with pytest.raises(StudyError, match=cause):
        helpers.audit(states, target, **options)
