import numpy as np
import pandas as pd
import pytest
import torch
from conftest import maker

import helpers
from helpers import StudyError
from helpers.analysis import compression
from helpers.analysis.compression import cause
from helpers.analysis.effects import read_depth
from helpers.analysis.link import STATISTICS, across_models
from helpers.analysis.tokens import TokenStatistics
from helpers.models.extraction import Text, read
from helpers.models.hooks import Site, blocks, module
from helpers.models.loading import LoadedModel
from helpers.passes import lens
from helpers.passes.attribution import PARTS, attribution, head_weights, mean_ablated
from helpers.passes.base import Job
from helpers.passes.patching import patched, patching
from helpers.passes.replay import trace_states
from helpers.settings import Task
from helpers.tasks import chains

RNG = np.random.default_rng(0)
IDS, DONOR = RNG.integers(2, 600, (2, 12)).tolist()


def traces_of(subject, template=()):
    """Made-up traces, each after a short problem inside some template tokens."""
    rng = np.random.default_rng(0)
    rows = [{"id": str(k), "problem": "Rex is shy."} for k in range(24)]
    for k, row in enumerate(rows):
        own = subject.tokenizer.encode(row["problem"])
        row["prompt_ids"] = [*template, *own, *template]
        row["trace_ids"] = rng.integers(2, 600, 8 + k % 3).tolist()
    return pd.DataFrame(rows).assign(stop="end", correct=True)


def states(subject, sites, ids=IDS):
    kept = read(subject, [Text("a", ids)], sites, lambda _s, _i, x: x)
    return [torch.from_numpy(kept[site][0]) for site in sites]


def logits(subject, ids=IDS):
    return subject.network(torch.tensor([ids])).logits[0]


def close(a, b):
    torch.testing.assert_close(
        torch.as_tensor(a), b, atol=1e-4, rtol=1e-4, check_dtype=False
    )


def test_the_lens_at_the_last_block_is_the_models_logits(each, monkeypatch):
    layers = torch.stack(states(each, [Site("residual", k) for k in (0, 3)]))
    close(lens.logits(each.network, layers[1]), final := logits(each))
    monkeypatch.setattr(lens, "CHUNK_VALUES", 5 * 1024)
    kl, entropy, rank = lens.readings(each.network, layers, 7).transpose(2, 0, 1)
    early = lens.logits(each.network, layers[0])
    p, q = (torch.distributions.Categorical(logits=x) for x in (final, early))
    close(kl, torch.stack([torch.distributions.kl_divergence(p, q), torch.zeros(12)]))
    close(entropy[0], q.entropy())
    close(rank[1], final.argsort(descending=True).argsort()[:, 7] + 1)


def test_parts_sum_to_the_block_and_heads_to_the_attention(each):
    projection = module(each.network, Site("heads", 2))
    bias = 0 if projection.bias is None else projection.bias.normal_()
    before, after, attention, mlp, heads = states(
        each, [Site(part, 2) for part in PARTS]
    )
    close(before + attention + mlp, after)
    weights = head_weights(each.network, 2, heads.shape[1])
    summed = torch.einsum("nhs,hsd->nd", heads.view(12, 4, -1).double(), weights) + bias
    exact = torch.allclose(summed.float(), attention, atol=1e-4)
    assert exact == each.architecture.heads_sum


def test_attribution_refuses_an_architecture_whose_heads_do_not_sum(
    project, checkpoint
):
    with pytest.raises(StudyError, match="cannot be exact for olmo2"):
        maker(f"model.id={checkpoint('olmo2')}").ensure(Job("attribution", "chains"))


def test_patching_identities(each):
    sites = [
        Site(part, k) for k in range(4) for part in ("attention", "mlp", "residual")
    ]
    close(
        own := patched(each, IDS, IDS, sites),
        states(each, [Site("residual")])[0][-1].expand(15, -1),
    )
    mixed = patched(each, IDS, DONOR, sites)
    close(
        lens.logits(each.network, torch.from_numpy(mixed[-1:]))[0],
        logits(each, DONOR)[-1],
    )
    assert (np.abs(mixed - own).max(1) > 1e-3).tolist() == [False, True, False] + [
        True
    ] * 12


def test_a_patch_equals_a_plain_hook(each):
    site = Site("mlp", 1)
    [given] = states(each, [site], DONOR)
    ours = patched(each, IDS, DONOR, [Site("attention", 0), site])[-1]
    module(each.network, site).register_forward_hook(
        lambda _m, _i, out: torch.cat([out[:, :-1], given[None, -1:]], 1)
    )
    close(ours, states(each, [Site("residual")])[0][-1])


@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3", "gpt2", "mistral", "phi3"])
def test_a_planted_compressing_mlp_is_named_and_ablating_it_undoes_it(checkpoint, name):
    each = LoadedModel(checkpoint(name))
    mlp = blocks(each.network)[2].mlp
    row = mlp.c_proj.weight.T[5] if hasattr(mlp, "c_proj") else mlp.down_proj.weight[5]
    row *= 600
    shard = attribution(each, traces_of(each), [1, 2, 3], "mean")
    top = shard.tables["ablated"].iloc[0]
    assert (top.ablation, top.layer, top.part) == ("top", 2, "mlp")
    ratios = helpers.layer_statistics(
        [shard.arrays[k] for k in ("none", "top", "control")]
    )
    none, ablated, control = ratios.participation_ratio
    assert ablated > 2 * none and control == pytest.approx(none, rel=0.2)
    effects = (
        shard.tables["effects"]
        .query("layer == 3")
        .groupby(["part", "measure"])
        .effect.sum()
    )
    np.testing.assert_allclose(effects["unexplained"], 0, atol=1e-4)
    np.testing.assert_allclose(effects["head"], effects["attention"], atol=1e-4)


def test_a_planted_compressing_head_is_named(subject):
    blocks(subject.network)[2].self_attn.o_proj.weight[5, 16:32] *= 600
    top = (
        attribution(subject, traces_of(subject), [1, 2, 3], "mean")
        .tables["ablated"]
        .iloc[0]
    )
    assert (top.layer, top.part, top["head"]) == (2, "head", 1)


def test_ablation_holds_only_the_chosen_head(subject):
    site, chosen = (
        Site("heads", 1),
        pd.DataFrame([{"layer": 1, "part": "head", "head": 2}]),
    )
    [expected] = states(subject, [site])
    expected[1:, 32:48] = 7
    with mean_ablated(subject.network, chosen, {site: torch.full((64,), 7.0)}):
        close(states(subject, [site])[0], expected)


@pytest.mark.parametrize("precision", ["nf4", "int8"])
def test_quantised_models_are_attributed_and_patched(checkpoint, precision):
    subject = LoadedModel(checkpoint(), precision=precision)
    effects = attribution(subject, traces_of(subject), [3], "mean").tables["effects"]
    sums = effects.query("measure == 'norm_mean'").groupby("part").effect.sum()
    assert sums["head"] == pytest.approx(sums["attention"], rel=0.05)
    problems = chains.generate(Task(reader="chains", form="matched"), 5)[1:]
    rows = (
        patching(subject, problems, [3], 5)
        .tables["rows"]
        .set_index("part")
        .logit_difference
    )
    np.testing.assert_allclose(rows["residual"], rows["donor"], atol=1e-3)


@pytest.mark.parametrize("rank", [4, 32])
def test_planted_spectra_read_as_their_rank(rank):
    x = RNG.standard_normal((200, rank))
    x = (
        np.linalg.qr(x - x.mean(0)).Q
        @ np.linalg.qr(RNG.standard_normal((80, rank))).Q.T
    )
    row = helpers.layer_statistics([x + 3]).iloc[0]
    np.testing.assert_allclose(row.filter(regex="ratio|rank"), rank, rtol=1e-4)
    assert row.isotropy < 0.01


def test_statistics_follow_their_definitions():
    x = RNG.standard_normal((30, 9)) * np.arange(1, 10) + 1
    s, norms = np.linalg.svd(x - x.mean(0))[1], np.linalg.norm(x, axis=1)
    p, e, centroid = s / s.sum(), s**2 / (s**2).sum(), x.mean(0)
    expected = {
        "norm_mean": norms.mean(),
        "norm_median": np.median(norms),
        "norm_variance": norms.var(),
        "participation_ratio": 1 / (p @ p),
        "effective_rank": np.exp(-p @ np.log(p)),
        "eigen_participation_ratio": 1 / (e @ e),
        "isotropy": 1 - abs(np.mean(x @ centroid / norms / np.linalg.norm(centroid))),
    }
    assert helpers.layer_statistics([x]).iloc[0][
        list(expected)
    ].to_dict() == pytest.approx(expected)
    assert np.isfinite(helpers.layer_statistics(np.zeros((1, 3, 4))).values).all()
    for bad in x, np.full((1, 3, 4), np.nan), np.ones((1, 1, 4)):
        with pytest.raises(StudyError):
            helpers.layer_statistics(bad)


def test_streamed_statistics_equal_one_shot_ones_and_set_outliers_aside():
    texts, tally = (
        RNG.standard_normal((6, 40, 12)).astype(np.float32) + 2,
        TokenStatistics(),
    )
    texts[:, 0, 3], texts[2, 17, 5] = 1e4, 3e3
    for index, text in enumerate(texts):
        tally.add(index, torch.from_numpy(text))
    rest = texts[:, 1:].reshape(-1, 12)
    subsets = {
        "ordinary": rest[rest[:, 5] < 1e3],
        "no_first": rest,
        "all": texts.reshape(-1, 12),
    }
    for (name, x), row in zip(
        subsets.items(), tally.table().to_dict("records"), strict=True
    ):
        expected = (
            helpers.layer_statistics([x])
            .drop(columns=["layer", "spread"])
            .iloc[0]
            .to_dict()
        )
        assert row.pop("tokens") == name
        assert row == pytest.approx(expected | {"count": len(x)}, rel=1e-5)


def test_the_two_explanations_are_told_apart():
    assert cause(0.5, 0.55) == "ordinary tokens"
    assert cause(0.5, 1.02) == cause(20, 0.8) == "massive activations"
    assert cause(1.03, 0.5) == "no change"


def test_compression_is_imposed_and_undone():
    x = RNG.standard_normal((60, 20))
    small = compression.shrunk(x)
    versions = [x, small, compression.with_massive(x), compression.restored(small, x)]
    healthy, shrunk, massive, restored = helpers.layer_statistics(
        versions
    ).participation_ratio
    assert max(shrunk, massive) < healthy / 2
    assert restored == pytest.approx(healthy)


def test_depth_is_read_from_distances():
    known, true = np.arange(20) % 5 + 1.0, np.array([1.0, 2.5, 4.0])
    np.testing.assert_allclose(
        read_depth(np.abs(true[:, None] - known), known), true, atol=0.01
    )


def linked(models, slope, repeats=1):
    rng = np.random.default_rng(1)
    x = rng.random((models, 1)) + 0.05 * rng.random((models, 5))
    score = slope * x + 0.1 * rng.standard_normal((models, 1))
    table = pd.DataFrame({"model": np.repeat(range(models), 5), "score": score.ravel()})
    table[list(STATISTICS)] = x.reshape(-1, 1).repeat(5, 1)
    return across_models(
        pd.concat([table] * repeats).assign(protocol="m", outcome="gap")
    ).iloc[0]


def test_the_link_across_models_counts_models_and_not_layers():
    found, null = linked(8, -2), linked(8, 0)
    assert found.high < -0.5 and found.left_out_skill > 0.8 and found.enough
    assert null.low < 0 < null.high and null.left_out_skill < 0.2
    assert linked(8, 0, repeats=4).low == pytest.approx(null.low)
    assert not linked(3, -2).enough


def test_attribution_pools_the_tokens_that_replay_does(subject):
    traces = traces_of(subject, template=[0, 1, 700])
    replay = trace_states(subject, traces, [3], ["so"]).arrays
    for pool in "mean", "last":
        pooled = attribution(subject, traces, [3], pool).arrays["none"]
        np.testing.assert_allclose(pooled, replay[f"{pool}/3"], atol=1e-6)


def test_patching_in_half_precision_is_that_of_the_same_weights_in_float32(each):
    problems = chains.generate(Task(reader="chains", form="matched"), 12)
    problems = [problem for problem in problems if problem.depth > 1]
    half = LoadedModel(each.source, precision="bf16")
    for weight in each.network.parameters():
        weight.copy_(weight.bfloat16())
    found, exact = (patching(s, problems, [2], 1).tables["rows"] for s in (half, each))
    close(
        found.logit_difference.to_numpy(copy=True), torch.tensor(exact.logit_difference)
    )
    by_part = found.set_index("part").logit_difference
    assert (
        abs(by_part["repeat"] - by_part["clean"])
        < 1e-5
        < abs(by_part["donor"] - by_part["clean"])
    )


@pytest.mark.parametrize("setting", ["mechanism_problems", "patching_problems"])
def test_patching_fills_its_sample_with_twins_of_equal_length(project, setting):
    sizes = "study.problems=60", f"study.{setting}=8"
    entry = maker(*sizes).ensure(Job("patching", "chains_matched"))
    assert entry.table().id.nunique() == len(entry.table("pairs")) == 8
