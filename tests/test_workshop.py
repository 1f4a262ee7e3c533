"""The workshop's probes against a plain loop, and the account of their gap."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import SMOL, maker
from scipy.stats import spearmanr
from torch import nn

import helpers
from helpers.analysis.hyperbolicity import delta_beside_null
from helpers.analysis.spread import Curve, at_spread, spread
from helpers.analysis.verdicts import verdicts
from helpers.passes.base import Job
from helpers.probes.intervals import Estimate
from helpers.probes.targets import depth_target
from helpers.probes.workshop import FRONTS, Recipe, first_values, workshop_fits
from helpers.settings import Check, Claim, Task
from helpers.tasks import syllogisms

C = 0.5
RNG = np.random.default_rng(0)


class Flat(nn.Module):
    def __init__(self, start):
        super().__init__()
        weight = start["weight"]
        self.map = nn.Linear(*weight.T.shape)
        self.map.weight.data = weight.clone()
        nn.init.zeros_(self.map.bias)
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.scale * torch.pdist(self.map(x))


class Ball(nn.Module):
    """With torch's own spectral norm, which uses power iteration."""

    def __init__(self, start):
        super().__init__()
        weight = start["weight"]
        self.norm = nn.LayerNorm(weight.shape[1])
        linear = nn.Linear(*weight.T.shape, bias=False)
        linear.weight.data = weight.clone()
        self.map = nn.utils.spectral_norm(linear)
        self.map.weight_u.data = start["left"][0].clone()
        self.gain = nn.Parameter(torch.tensor(-2.0))

    def forward(self, x):
        v = self.map(self.norm(x)) * 0.5 * self.gain.sigmoid()
        radius = C**0.5 * v.norm(dim=1, keepdim=True)
        y = radius.tanh() * v / radius
        i, j = torch.triu_indices(len(x), len(x), 1)
        room = 1 - C * y.square().sum(1)
        return (
            2 / C**0.5 * (C**0.5 * torch.pdist(y) / (room[i] * room[j]).sqrt()).asinh()
        )


def plain_loop(probe, states, depth, train, test):
    """Full-batch Adam with the published stopping rule, scored at its last weights."""
    x = torch.tensor(states)
    depth = torch.tensor(depth, dtype=torch.float32)[:, None]
    target = torch.pdist(depth[train])
    optimiser = torch.optim.Adam(probe.parameters(), 1e-3, weight_decay=1e-4)
    best, waited, steps = np.inf, 0, 0
    while steps < 100 and waited < 10:
        optimiser.zero_grad()
        loss = (probe(x[train]) - target).square().sum() / target.square().sum()
        loss.backward()
        optimiser.step()
        steps += 1
        best, waited = (loss.item(), 0) if loss < best - 1e-6 else (best, waited + 1)
    found = probe.eval()(x[test]).detach()
    return spearmanr(found, torch.pdist(depth[test])).statistic


@pytest.fixture(scope="module")
def real():
    problems = syllogisms.generate(Task(reader="syllogisms"), 120)
    states = helpers.hidden_states(SMOL, [p.prompt for p in problems], "mean")
    return states, np.array([problem.depth for problem in problems])


@pytest.mark.parametrize("layer", [15, 29])
@pytest.mark.parametrize(("name", "module"), [("euclidean", Flat), ("poincare", Ball)])
def test_the_fast_probe_is_the_plain_loop_on_real_states(real, layer, name, module):
    states, depth = real[0][layer], real[1]
    target = depth_target(depth)
    recipe = Recipe(name, FRONTS[name])
    fits = workshop_fits(states, target, recipe, dim=5, curvature=C, seeds=1, folds=3)
    for fold in target.folds(0, 3):
        start = first_values(recipe, 5, states.shape[1], 0, fold.index)
        expected = plain_loop(module(start), states, depth, fold.train, fold.test)
        assert fits.spearman[fold.index] == pytest.approx(expected, abs=0.02)


def test_the_euclidean_probe_starts_with_orthogonal_rows_of_length_one():
    start = first_values(Recipe("euclidean", "raw"), 5, 64, 0, 0)
    torch.testing.assert_close(start["weight"] @ start["weight"].T, torch.eye(5))
    assert not start["bias"].any()


def test_the_prompts_have_the_workshops_form():
    for problem in syllogisms.generate(Task(reader="syllogisms"), 40):
        facts, question = problem.prompt.split("\n\n")
        assert facts.startswith("Facts: ") and facts.count("Every") == problem.depth
        name, wanted = re.fullmatch(r"Question: Is (\w+) a (\w+)\?", question).groups()
        wider = dict(re.findall(r"(\w+) is a (\w+)\.", facts))
        while name in wider:
            name = wider[name]
        assert (name == wanted) == (problem.answer == "Yes")


def test_spread_is_about_the_mean_of_each_depth():
    depth = np.arange(500) % 5
    states = 7 + 3 * RNG.normal(size=(500, 40)) + 4 * (depth[:, None] - 2) / 2**0.5
    assert helpers.layer_statistics([states], depth).spread[0] == pytest.approx(3, 0.02)
    assert helpers.layer_statistics([states]).spread[0] == pytest.approx(5, 0.02)
    assert spread(at_spread(states, 0.5, depth), depth) == pytest.approx(0.5)


def test_the_curve_that_the_rules_test_is_still_the_frozen_one():
    assert Curve.frozen() == Curve(0.984, 2.667, 2.01, 0.167, 0.034)


@pytest.mark.parametrize("score", [0.01, 0.488, 0.955])
def test_the_spread_for_a_score_gives_that_score(score):
    curve = Curve.frozen()
    assert curve(curve.spread_for(score, 3584, 700), 3584, 700) == pytest.approx(score)


def test_scaling_the_stream_scales_the_states_and_leaves_the_logits(project, each):
    entry = maker(f"model.id={each.source}").ensure(Job("scaled", "chains"))
    change = entry.table().filter(like="logit_change").max(axis=None)
    if each.config.model_type == "olmo2":  # its blocks read the stream with no norm
        assert change > 0.01
    else:
        assert change == 0
        assert (entry.array("mean/32") == 32 * entry.array("mean/1")).all()


def test_delta_is_below_its_null_for_a_tree_and_not_for_noise():
    paths = np.zeros((127, 127))
    for node in range(1, 127):
        paths[node] = paths[(node - 1) // 2]
        paths[node, node] = 0.4 ** np.log2(node + 1).astype(int)
    tree = delta_beside_null(paths)
    noise = delta_beside_null(RNG.normal(size=(600, 8)))
    assert tree["delta"] < tree["null_low"] and noise["delta"] > noise["null_low"]


def test_no_interval_of_a_correlation_passes_one():
    fits = pd.DataFrame(
        {"seed": [0, 1], "fold": 0, "spearman": [0.9, 1], "converged": 1}
    )
    fits["influence"] = [np.zeros(20)] * 2
    assert Estimate.of(fits).interval()["high"] == 1


def verdict(**models):
    """Judge "where there is a gap, the cause is over 0" on (gap, cause) estimates."""
    checks = [
        Check(measure="gap", above=0.1, premise=True, models=list(models)),
        Check(measure="cause", above=0, models=list(models)),
    ]
    rows = [
        {
            "model": model,
            "measure": name,
            "estimate": x,
            "low": x - 0.1,
            "high": x + 0.1,
        }
        for model, values in models.items()
        for name, x in zip(("gap", "cause"), values, strict=True)
    ]
    claim = Claim(text="?", notebook="n", study="s", checks=checks)
    evidence = pd.DataFrame(rows).assign(seeds=5, converged=1.0)
    return verdicts(claim, evidence, {})["plan"]["verdict"]


def test_a_rule_about_a_cause_needs_a_gap_to_count_either_way():
    assert verdict(a=(0.5, -1)) == "against"
    assert verdict(a=(-0.5, -1)) == verdict(a=(-0.5, 1)) == "not testable"
    assert verdict(a=(0.1, -1)) == "inconclusive"
    assert verdict(a=(0.5, 1), b=(-0.5, -1)) == "supported"
    assert verdict(a=(0.5, -1), b=(-0.5, 1)) == "against"


def test_against_allows_for_how_many_intervals_could_say_it():
    others = dict.fromkeys("bcdefgh", (0.5, 1))
    assert verdict(a=(0.5, -0.11)) == "against"
    assert verdict(a=(0.5, -0.11), **others) == "inconclusive"
    assert verdict(a=(0.5, -0.2), **others) == "against"
