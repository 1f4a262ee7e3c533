import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import SMOL, tiny_shape
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import helpers
from helpers import StudyError
from helpers.models.extraction import Text, batches, read
from helpers.models.hooks import Site, blocks, hooked, module
from helpers.models.loading import LoadedModel
from helpers.models.tiny import make_checkpoint
from helpers.passes.nodes import node_states
from helpers.passes.prompts import prompt_states
from helpers.passes.replay import trace_states
from helpers.settings import Task
from helpers.tasks import chains, trees

TEXTS = [
    "Rex is shy.",
    "Every wumpus is a tumpus. Rex is a wumpus.",
    "No",
    "So Max is.",
]


def plain_states(network, ids):
    """One text alone through plain hooks (blocks, tokens, hidden)."""
    found = []
    parts = (
        network.transformer.h
        if hasattr(network, "transformer")
        else network.model.layers
    )
    hooks = [
        b.register_forward_hook(lambda _m, _i, out: found.append(out[0])) for b in parts
    ]
    with torch.no_grad():
        network(torch.tensor([ids]))
    for hook in hooks:
        hook.remove()
    return torch.stack(found).numpy()


def relative(a, b):
    return (np.linalg.norm(a - b, axis=-1) / np.linalg.norm(b, axis=-1)).max()


def check_against_plain_hooks(source, cases):
    network = AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager"
    )
    tokenizer = AutoTokenizer.from_pretrained(source)
    plain = [plain_states(network, tokenizer.encode(text)) for text in TEXTS]
    expected = {
        "last": np.stack([x[:, -1] for x in plain], 1),
        "mean": np.stack([x.mean(1) for x in plain], 1),
    }
    for pool, size in cases:
        states = helpers.hidden_states(source, TEXTS, pool, size)
        assert states.dtype == np.float32
        assert relative(states, expected[pool]) < 1e-3


def test_states_equal_plain_hooks_at_any_batch_size(each):
    check_against_plain_hooks(each.source, [("last", 1), ("last", 3), ("mean", None)])


@pytest.mark.parametrize("source", [SMOL, "openai-community/gpt2"])
def test_real_states_equal_plain_hooks(source):
    check_against_plain_hooks(source, [("last", 4), ("mean", 2)])


def test_last_block_is_before_the_final_norm(each):
    ids = each.tokenizer.encode(TEXTS[1])
    sites = [Site("residual"), Site("norm")]
    last, normed = read(each, [Text("a", ids)], sites, lambda _s, _i, x: x).values()
    expected = each.network(
        torch.tensor([ids]), output_hidden_states=True
    ).hidden_states[-1]
    np.testing.assert_allclose(normed[0], expected[0], atol=1e-5)
    again = module(each.network, Site("norm"))(torch.from_numpy(last[0]))
    np.testing.assert_allclose(again, expected[0], atol=1e-5)
    assert relative(last[0], normed[0]) > 0.1


def test_a_checkpoint_runs_with_its_own_rotary_base(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint(), tmp_path / "other")
    config = json.loads((folder / "config.json").read_text())
    config["rope_parameters"]["rope_theta"] = 3.0
    (folder / "config.json").write_text(json.dumps(config))
    check_against_plain_hooks(folder, [("last", None)])
    ours, usual = (helpers.hidden_states(f, TEXTS) for f in (folder, checkpoint()))
    assert not np.array_equal(ours, usual)
    problems = chains.generate(Task(reader="chains"), 2)
    saved, overridden = (
        prompt_states(subject, problems, [3]).arrays["last/3"]
        for subject in (
            LoadedModel(str(folder)),
            LoadedModel(checkpoint(), rope_base=3.0),
        )
    )
    np.testing.assert_array_equal(overridden, saved)


def test_nodes_in_one_pass_equal_nodes_read_separately(each):
    problems = trees.generate(Task(reader="trees", depth=2), 2)
    problems += chains.generate(Task(reader="chains"), 3)
    arrays, encode = {}, each.tokenizer.encode
    for pool in "mean", "last":
        arrays |= node_states(each, problems, [1, 3], pool).arrays
    alone = [
        plain_states(each.network, encode(p.context) + (end := encode(f" {node}")))[
            3, -len(end) :
        ]
        for p in problems
        for node in p.nodes
    ]
    assert relative(arrays["mean/3"], np.array([x.mean(0) for x in alone])) < 1e-4
    assert relative(arrays["last/3"], np.array([x[-1] for x in alone])) < 1e-4


def test_prompt_pools_leave_out_the_answer_cue(subject):
    [problem] = chains.generate(Task(reader="chains"), 1)
    arrays = prompt_states(subject, [problem], [3]).arrays
    plain = plain_states(subject.network, subject.tokenizer.encode(problem.prompt))[3]
    assert relative(arrays["mean/3"][0], plain.mean(0)) < 1e-4
    assert relative(arrays["last/3"][0], plain[-1]) < 1e-4


def written(subject, *replies):
    encode = subject.tokenizer.encode
    rows = [
        {"id": str(k), "prompt_ids": encode("So Rex is."), "trace_ids": encode(reply)}
        for k, reply in enumerate(replies)
    ]
    return pd.DataFrame(rows).assign(stop="end", problem="So Rex is.", correct=False)


def test_thinking_pool_has_only_generated_markers_and_no_stand_in(subject):
    traces = written(subject, " Rex is also shy.", " Rex is. So Max is shy.", "")
    shard = trace_states(subject, traces, [3], ["so"])
    assert shard.tables["rows"].markers.tolist() == [0, 1, 0]
    assert [len(shard.arrays[f"{p}/3"]) for p in ("mean", "thinking", "random")] == [
        3,
        1,
        1,
    ]
    ids, start = traces.prompt_ids[1] + traces.trace_ids[1], len(traces.prompt_ids[1])
    plain, at = (
        plain_states(subject.network, ids)[3],
        ids.index(*subject.tokenizer.encode(" So"), start),
    )
    assert relative(shard.arrays["thinking/3"][0], plain[at]) < 1e-4
    drawn = np.abs(plain - shard.arrays["random/3"]).max(1).argmin()
    assert drawn >= start and drawn != at


def test_pools_split_the_text_and_leave_the_template_out(subject):
    encode = subject.tokenizer.encode
    traces = written(subject, " Rex is shy. So Max is. Wait So Rex is shy.")
    before, problem, after = [0], encode("So Rex is."), encode(" Go.<|turn|>")
    traces["prompt_ids"] = [before + problem + after]
    shard = trace_states(subject, traces, [1, 3], ["so", "wait"], False, [3])
    plain = plain_states(subject.network, traces.prompt_ids[0] + traces.trace_ids[0])[3]
    own, trace = plain[1 : 1 + len(problem)], plain[len(traces.prompt_ids[0]) :]
    expected = {
        "prompt": own.mean(0),
        "trace": trace.mean(0),
        "mean": np.vstack([own, trace]).mean(0),
        "quarter_4": np.array_split(trace, 4)[3].mean(0),
        "sum_so": trace[np.isin(traces.trace_ids[0], encode(" So"))].sum(0),
    }
    for pool, state in expected.items():
        assert relative(shard.arrays[f"{pool}/3"][0], state) < 1e-4, pool
    [row] = shard.tables["rows"].itertuples()
    assert (row.count_so, row.count_wait, row.stop) == (2, 1, "end")
    assert "sum_so/1" not in shard.arrays and "trace/1" in shard.arrays


def test_a_trace_of_32000_tokens_is_read_without_logits(tmp_path):
    make_checkpoint(tmp_path / "m", tiny_shape("qwen2", blocks=1, heads=2, kv_heads=1))
    subject = LoadedModel(str(tmp_path / "m"))
    subject.network.lm_head = None
    traces = written(subject, " Rex is shy. So" * 6400)
    shard = trace_states(subject, traces, [0], ["so"], token_statistics=True)
    assert shard.tables["rows"][["trace_tokens", "markers"]].values.tolist() == [
        [32000, 6400]
    ]


def test_batches_cover_each_text_once_within_the_budget():
    lengths = np.random.default_rng(0).integers(1, 300, 200).tolist()
    groups = batches(lengths, 256)
    assert sorted(k for group in groups for k in group) == list(range(200))
    assert all(
        len(g) == 1 or len(g) * max(lengths[k] for k in g) <= 256 for g in groups
    )
    assert max(map(len, groups)) > 1


def test_out_of_memory_halves_the_batch_and_counts_no_token_twice(subject):
    traces = written(subject, *[" Rex is shy." * 3] * 8)
    expected, sizes = trace_states(subject, traces, [0, 3], ["so"], True), []

    def fail(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 2:
            raise torch.OutOfMemoryError

    blocks(subject.network)[2].register_forward_pre_hook(fail)
    shard = trace_states(subject, traces, [0, 3], ["so"], True)
    assert sizes == [8, 4, 2, 2, 2, 2]
    assert relative(shard.arrays["mean/3"], expected.arrays["mean/3"]) < 1e-5
    assert shard.tables["tokens"]["count"].equals(expected.tables["tokens"]["count"])


def test_non_finite_states_name_the_layer_and_the_problem(subject):
    blocks(subject.network)[2].mlp.down_proj.weight[0, 0] = torch.inf
    with pytest.raises(StudyError, match=r"layer 2 for 'plain-0-0'"):
        prompt_states(subject, chains.generate(Task(reader="chains"), 1), [1, 2, 3])


def test_hooks_take_tuples_and_do_not_survive_an_error(each):
    def fail(site, states):
        raise KeyError(states.shape)

    block = blocks(each.network)[0]
    tupled = block.register_forward_hook(lambda _m, _i, out: (out, None))
    sites = [Site(p, k) for p in ("residual", "heads", "mlp") for k in (1, 2)]
    with (
        pytest.raises(KeyError, match=r"1, 2, 64"),
        hooked(each.network, [Site("residual", 0), *sites], fail),
    ):
        each.network(torch.tensor([[5, 6]]))
    tupled.remove()
    assert not any(
        m._forward_hooks or m._forward_pre_hooks for m in each.network.modules()
    )


# nf4 moves each weight by about a tenth, which random blocks compound.
@pytest.mark.parametrize(
    ("precision", "bound"),
    [("nf4", 0.35), ("int8", 0.05), ("fp16", 0.003), ("bf16", 0.02)],
)
def test_each_precision_is_close_and_independent_of_the_batch(
    checkpoint, precision, bound
):
    exact = helpers.hidden_states(checkpoint(), TEXTS)
    together, alone = (
        helpers.hidden_states(checkpoint(), TEXTS, batch_size=size, precision=precision)
        for size in (4, 1)
    )
    assert 1e-5 < relative(together, exact) < bound
    assert relative(together, alone) < (1e-6 if precision == "int8" else 0.02)


@pytest.mark.parametrize("precision", ["float32", "nf4", "int8"])
def test_the_untrained_control_is_seeded_and_keeps_no_weight(checkpoint, precision):
    problems = chains.generate(Task(reader="chains"), 2)
    subjects = [
        LoadedModel(checkpoint(), None, precision, fresh)
        for fresh in (True, True, False)
    ]
    first, second, trained = (
        prompt_states(s, problems, [3]).arrays["last/3"] for s in subjects
    )
    assert np.array_equal(first, second) and relative(first, trained) > 0.5
    x = torch.ones(1, 1, 64)
    fresh, old = (blocks(s.network)[0].mlp.up_proj(x).numpy() for s in subjects[1:])
    assert relative(fresh, old) > 0.5


def test_an_unknown_architecture_is_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(StudyError, match="'bert'"):
        helpers.hidden_states(tmp_path, TEXTS)


def test_broken_checkpoints_are_refused(checkpoint, tmp_path):
    with pytest.raises(StudyError, match="loss of"):
        _ = LoadedModel(checkpoint(), fluent=True).network
    folder = shutil.copytree(checkpoint(), tmp_path / "broken")
    weights = load_file(path := folder / "model.safetensors")
    save_file(
        {k: v.clone() for k, v in weights.items() if "layers.1.mlp" not in k}, path
    )
    with pytest.raises(StudyError, match=r"lacks weights such as model.layers.1.mlp"):
        _ = LoadedModel(str(folder)).network
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(StudyError, match="Cannot load"):
        _ = LoadedModel(str(folder)).network


def test_a_tokenizer_that_loses_spaces_is_refused(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("llama"), tmp_path / "mangled")
    tokenizer = json.loads((folder / "tokenizer.json").read_text()) | {"decoder": None}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(StudyError, match=r"tokenizer .* turns"):
        _ = LoadedModel(str(folder)).tokenizer


@pytest.mark.parametrize(
    "arguments", [("text",), ([],), ([""],), (TEXTS, "max"), (TEXTS, "last", 0)]
)
def test_bad_arguments(checkpoint, arguments):
    with pytest.raises(StudyError):
        helpers.hidden_states(checkpoint(), *arguments)
