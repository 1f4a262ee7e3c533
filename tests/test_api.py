"""The Python functions, given what people really have."""

import numpy as np
import pandas as pd
import pytest
import torch

import helpers
from helpers import StudyError
from helpers.branches.views import depths
from helpers.probes.sweep import sweep
from helpers.probes.workshop import Recipe, workshop_fits
from helpers.settings import Task
from helpers.tasks.load import load
from helpers.tasks.problem import Problem

RNG = np.random.default_rng(0)
DEPTH = np.arange(60) % 5.0
NOISE = RNG.normal(size=(60, 128))
SIGNAL = NOISE + 2 * DEPTH[:, None] * RNG.normal(size=128)


def apart(depth):
    return np.abs(depth[:, None] - depth)


def score(states, distances, **options):
    fits = helpers.probe(states, distances, "euclidean", seeds=2, folds=3, **options)
    return fits.spearman.mean()


@pytest.mark.parametrize("groups", [None, np.arange(240) // 4, np.arange(240)])
@pytest.mark.parametrize("jitter", [0, 1e-5])
def test_repeated_rows_do_not_turn_noise_into_signal(groups, jitter):
    distances = apart(DEPTH.repeat(4))
    wobble = jitter * np.random.default_rng(1).normal(size=(240, 128))
    assert abs(score(NOISE.repeat(4, 0) + wobble, distances, groups=groups)) < 0.1
    assert score(SIGNAL.repeat(4, 0) + wobble, distances, groups=groups) > 0.85


def test_repeated_graphs_do_not_turn_noise_into_signal():
    rng = np.random.default_rng(2)
    places = [rng.permutation(4).astype(float) for _ in range(30)]
    noise = rng.normal(size=(120, 128))
    signal = noise + 2 * np.concatenate(places)[:, None] * rng.normal(size=128)
    graphs = [apart(place) for place in places] * 4
    assert abs(score(np.tile(noise, (4, 1)), graphs)) < 0.15
    assert score(np.tile(signal, (4, 1)), graphs) > 0.8


def test_a_count_that_repeats_is_still_a_feature():
    assert score(DEPTH[:, None], apart(DEPTH)) > 0.9


def test_repeated_prompts_share_a_fold_under_both_protocols():
    """Each repeat has a trace of its own, so its state is only like the others'."""
    wordings = ["Prompt {}", "prompt  {} ", "Prompt {}"]
    target = depths(
        [
            Problem(f"{k}-{n}", f"{k}-{n}", wording.format(k), None, int(depth))
            for k, depth in enumerate(DEPTH)
            for n, wording in enumerate(wordings)
        ]
    )
    assert target.n_groups == 60
    wobble = 0.1 * np.random.default_rng(1).normal(size=(180, 128))
    recipe = Recipe("poincare", "normalised")
    for states, low, high in (NOISE, -0.1, 0.1), (SIGNAL, 0.5, 1):
        states = states.repeat(3, 0) + wobble
        old = workshop_fits(
            states, target, recipe, dim=5, curvature=0.5, seeds=2, folds=3
        )
        assert low < old.spearman.mean() < high
        assert low < sweep(states, target, seeds=2, folds=3).spearman.mean() < high


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_tensors_give_what_their_values_give(dtype):
    states = torch.tensor(SIGNAL, dtype=dtype, requires_grad=True)
    values = states.detach().double().numpy()
    distances = torch.tensor(apart(DEPTH), dtype=dtype)
    found = score(states, distances, groups=torch.arange(60))
    assert found == pytest.approx(score(values, apart(DEPTH)))
    pd.testing.assert_frame_equal(
        helpers.layer_statistics((states, states)),
        helpers.layer_statistics([values, values]),
    )


@pytest.mark.parametrize(
    ("distances", "groups", "cause"),
    [
        (np.exp(-apart(DEPTH)), None, "similarity"),
        (np.corrcoef(SIGNAL), None, "similarity"),
        ([np.eye(4, k=1) + np.eye(4, k=-1)] * 15, None, "adjacency"),
        (apart(DEPTH), [*range(59), None], "missing label, first in row 59"),
    ],
)
def test_a_target_that_is_something_else_is_named(distances, groups, cause):
    with pytest.raises(StudyError, match=cause):
        score(SIGNAL, distances, groups=groups)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (pd.DataFrame({"prompt": ["a", "b"]}), "is a DataFrame"),
        ({"prompt": ["a"]}, "is a dict"),
        (pd.Series(["a", None]), "Text 1 is missing"),
    ],
)
def test_texts_that_are_something_else_are_named(checkpoint, texts, cause):
    with pytest.raises(StudyError, match=cause):
        helpers.hidden_states(checkpoint(), texts)


def test_a_repeated_text_gives_equal_rows_in_its_own_places(checkpoint):
    states = helpers.hidden_states(checkpoint(), pd.Series(["Rex", "Max is", "Rex"]))
    alone = helpers.hidden_states(checkpoint(), ["Max is"])
    assert np.array_equal(states[:, 0], states[:, 2])
    np.testing.assert_allclose(states[:, 1], alone[:, 0], atol=1e-6)


def test_the_sample_of_repeated_prompts_reads_as_noise(samples, checkpoint):
    task = Task(reader="custom", path=samples / "cases/repeated_prompts.csv")
    problems = load(task, samples, 1).problems
    states = helpers.hidden_states(checkpoint(), [p.prompt for p in problems])[-1]
    target = depths(problems)
    assert abs(sweep(states, target, seeds=3, folds=3).spearman.mean()) < 0.12
    planted = states / states.std() + np.outer(target.values, RNG.normal(size=64))
    assert sweep(planted, target, seeds=1, folds=3).spearman.mean() > 0.7
