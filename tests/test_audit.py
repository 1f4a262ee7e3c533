"""Activations that a user brings to `helpers.audit`."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import helpers
from helpers import StudyError
from helpers.analysis.audit import fitter
from helpers.analysis.lengths import length_score
from helpers.analysis.questions import depth_score
from helpers.probes.repeats import copies_among
from helpers.probes.targets import depth_target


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


LENGTH_CODES = {
    "a share": lambda prompt, trace: prompt / (prompt + trace),
    "a logarithm": lambda prompt, trace: np.log(trace),
    "a wave": lambda prompt, trace: np.sin(trace / 150),
    "a product": lambda prompt, trace: (prompt - 200) * (trace - 900),
}


@pytest.mark.parametrize("name", LENGTH_CODES)
def test_no_smooth_function_of_the_lengths_counts_as_beyond_them(name):
    rng = np.random.default_rng(0)
    lengths = np.c_[rng.integers(20, 400, 400), rng.integers(50, 1800, 400)]
    code = rankdata(LENGTH_CODES[name](*lengths.T)) / 400
    depth = np.round(1 + 4 * code + rng.normal(0, 0.7, 400))
    noise = 0.01 * rng.normal(size=(400, 16))
    fit = fitter(depth_target(depth), seeds=1, folds=3, max_steps=50)
    baseline = length_score(fit, lengths)
    for held, is_beyond in (code, False), (depth, True):
        lead = depth_score(fit, np.outer(held, rng.normal(size=16)) + noise) - baseline
        assert (lead.interval()["low"] > 0.05) == is_beyond
        assert is_beyond or lead.mean < 0.05


@pytest.mark.parametrize("rounding", [1e-3, 0.03, 0.2])
@pytest.mark.parametrize(("prompts", "repeats"), [(60, 3), (20, 10), (200, 2)])
def test_near_copies_share_a_group_and_distinct_rows_do_not(prompts, repeats, rounding):
    rng = np.random.default_rng(0)
    which = rng.permutation(np.repeat(np.arange(prompts), repeats))
    states = 50 + rng.normal(size=(prompts, 300))[which]
    states[::2] += rounding * rng.normal(size=states[::2].shape)
    assert (copies_among(states) == pd.factorize(which)[0]).all()


def test_tight_classes_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    states = np.outer(np.arange(200) % 5, rng.normal(size=64))
    assert len(set(copies_among(states + 0.01 * rng.normal(size=states.shape)))) == 200


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_share_a_group_however_often_one_prompt_is_repeated(seed):
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 41)
    which = rng.choice(40, 400, p=shares / shares.sum())
    states = rng.normal(size=(40, 64))[which] * (1 + 0.004 * rng.normal(size=(400, 64)))
    assert (copies_among(states) == pd.factorize(which)[0]).all()
