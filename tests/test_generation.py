import shutil

import numpy as np
import pytest
import torch
from conftest import SMOL
from hypothesis import given
from hypothesis import strategies as st
from transformers import GenerationConfig
from transformers.generation import logits_process as reference

from helpers.models import arithmetic, decoding, slots
from helpers.models.generation import complete, generate, request_for, trace_of
from helpers.models.hooks import blocks
from helpers.models.loading import LoadedModel
from helpers.models.sampling import Request, choose, penalise
from helpers.models.text import (
    after_thinking,
    chat_ids,
    marker_mask,
    question_ids,
    think_span,
)
from helpers.settings import Sampling, Task
from helpers.tasks import chains

RNG = np.random.default_rng(0)
PROMPTS = {
    f"p{k}": RNG.integers(2, 600, RNG.integers(1, 30)).tolist() for k in range(9)
}
SAMPLED = Sampling(temperature=1.5, top_k=40, top_p=0.95, max_new_tokens=20)
R1 = "DeepSeek-R1-Distill-Qwen-32B/chat_template"


def sharpened(subject):
    """Attention strong enough that a wrong cache entry changes the tokens."""
    for name, weight in subject.network.named_parameters():
        if "attn" in name and weight.ndim == 2:
            weight *= 8
    subject.stop_ids = set(range(0, 1024, 13))  # so that traces end at many lengths
    return subject


def tokens(subject, sampling=SAMPLED, prompts=PROMPTS):
    return [request.tokens for request in generate(subject, prompts, sampling)]


@pytest.mark.parametrize("penalty", [1.0, 1.3])
def test_greedy_traces_equal_transformers_one_at_a_time(each, penalty):
    sharpened(each).batch_traces = 4
    sampling = Sampling(max_new_tokens=12, repetition_penalty=penalty)
    options = {"max_new_tokens": 12, "repetition_penalty": penalty, "pad_token_id": 0}
    for request in generate(each, PROMPTS, sampling):
        ids = torch.tensor([request.prompt])
        out = each.network.generate(ids, eos_token_id=list(each.stop_ids), **options)
        new = out[0, ids.shape[1] :].tolist()
        ended = new[-1] in each.stop_ids
        assert request.tokens == (new[:-1] if ended else new)
        assert request.stop == ("end" if ended else "length")


def test_a_sampled_trace_depends_on_its_seed_and_not_on_the_batch(subject, monkeypatch):
    expected = tokens(sharpened(subject))
    assert len(set(map(len, expected))) > 3
    assert tokens(subject, SAMPLED.model_copy(update={"seed": 1})) != expected
    assert tokens(subject, prompts={"p3": PROMPTS["p3"]}) == expected[3:4]
    subject.batch_traces = 2
    assert tokens(subject) == expected
    # A cache that must keep growing, and is too small for the whole batch.
    subject.batch_traces = 9
    monkeypatch.setattr(decoding, "HEADROOM", 2)
    monkeypatch.setattr(decoding, "_cache_tokens", lambda _: 130)
    assert tokens(subject) == expected


@pytest.mark.parametrize("after", [0, 7])
def test_out_of_memory_halves_the_batch(subject, after):
    expected, calls = tokens(sharpened(subject)), []

    def fail(_, inputs):
        calls.append(len(inputs[0]))
        if len(calls) > after and calls[-1] > 2:
            raise torch.OutOfMemoryError

    blocks(subject.network)[2].register_forward_pre_hook(fail)
    assert tokens(subject) == expected
    assert max(calls[after:]) > 2


def test_a_long_trace_does_not_hold_up_the_rest(subject):
    subject.stop_ids, subject.batch_traces, passes = set(), 2, []
    requests = [Request([5, 6], limit, 0) for limit in (40, *[4] * 10)]
    blocks(subject.network)[0].register_forward_pre_hook(
        lambda _, x: passes.append(x[0].shape[1])
    )
    decoding.Decoder(subject, Sampling()).run(requests)
    assert [len(request.tokens) for request in requests] == [40, *[4] * 10]
    assert passes.count(1) == 39


def test_sampling_follows_the_distribution_that_transformers_gives():
    logits = torch.randn(1, 30, generator=torch.Generator().manual_seed(0))
    sampling = Sampling(temperature=0.7, top_k=12, top_p=0.8, repetition_penalty=1.4)
    seen, scores = logits.topk(2).indices, logits
    for step in (
        reference.RepetitionPenaltyLogitsProcessor(1.4),
        reference.TemperatureLogitsWarper(0.7),
        reference.TopKLogitsWarper(12),
        reference.TopPLogitsWarper(0.8),
    ):
        scores = step(seen, scores)
    requests = [Request(seen[0].tolist(), 1, seed) for seed in range(6000)]
    lowered = penalise(logits.clone(), seen.repeat(1, 2), 1.4).expand(6000, -1)
    shares = np.bincount(choose(lowered, requests, sampling)[:, 0], minlength=30) / 6000
    expected = scores.softmax(1)[0].numpy()
    assert np.array_equal(shares > 0, expected > 0)
    np.testing.assert_allclose(shares, expected, atol=0.02)


def test_a_checkpoints_own_decoding_defaults_are_ignored(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint(), tmp_path / "contrary")
    contrary = {"temperature": 9.0, "top_k": 1, "repetition_penalty": 3.0}
    GenerationConfig(do_sample=True, eos_token_id=0, **contrary).save_pretrained(folder)
    for sampling in Sampling(max_new_tokens=5), SAMPLED:
        assert tokens(LoadedModel(str(folder)), sampling) == tokens(
            LoadedModel(checkpoint()), sampling
        )


def test_the_context_bounds_a_trace(subject):
    subject.config.max_position_embeddings, subject.stop_ids = 10, set()
    fits, over = generate(subject, {"a": [5] * 7, "b": [5] * 10}, SAMPLED)
    assert (len(fits.tokens), fits.stop, over.stop) == (3, "length", "too_long")


def test_a_base_model_without_a_template_writes_traces(checkpoint):
    [problem] = chains.generate(Task(reader="chains"), 1)
    subject = LoadedModel(checkpoint("gpt2"))
    ids = question_ids(subject.tokenizer, problem.prompt, "Go.", {})
    trace = trace_of(subject, generate(subject, {"a": ids}, SAMPLED)[0], "CPU")
    assert subject.tokenizer.decode(trace.prompt_ids).startswith(problem.prompt)
    assert trace.text == subject.tokenizer.decode(trace.trace_ids) != ""


@given(
    st.integers(0, 99), st.sampled_from([0.3, 0.95, 1.0]), st.sampled_from([1, 3, 9])
)
def test_sorting_only_the_likeliest_tokens_chooses_as_a_full_sort_does(
    seed, top_p, peak
):
    logits = peak * torch.tensor(np.random.default_rng(seed).normal(size=(8, 5000)))
    requests = [Request([1], 1, seed + k) for k in range(8)]
    sampling = Sampling(temperature=1, top_p=top_p)
    everything = sampling.model_copy(update={"top_k": 5000})
    assert choose(logits, requests, sampling).equal(
        choose(logits, requests, everything)
    )


@given(st.lists(st.integers(1, 9000), min_size=1, max_size=60), st.integers(0, 2000))
def test_chunks_cover_every_slot_to_its_length(lengths, call_tokens):
    found = slots.chunks(lengths, call_tokens)
    padded = [chunk.longest for chunk in found for _ in range(chunk.start, chunk.stop)]
    assert all(own <= read for own, read in zip(lengths, padded, strict=True))


def test_one_long_trace_does_not_pad_the_others():
    assert sum(c.tokens for c in slots.chunks([8000] + [500] * 127, 512)) == 71_500


def test_chunking_and_sorting_the_slots_change_no_token(each, monkeypatch):
    sampling = SAMPLED.model_copy(update={"repetition_penalty": 1.3})
    # In float32, the batch's rounding can swap two tokens whose logits nearly tie.
    each.network.double()
    each.network.set_experts_implementation("eager")  # the fast one has no float64
    sharpened(each).batch_traces = 1
    expected = tokens(each, sampling)
    each.batch_traces = 5
    sorts = []
    reorder = slots.Slots.reorder
    monkeypatch.setattr(slots.Slots, "reorder", lambda *a: sorts.append(reorder(*a)))
    monkeypatch.setitem(slots.CALL_TOKENS, "cpu", 0)
    monkeypatch.setattr(decoding, "SORT_EVERY", 1)
    monkeypatch.setattr(decoding, "SORT_GAIN", 1.1)
    monkeypatch.setattr(decoding, "HEADROOM", 2)
    assert tokens(each, sampling) == expected and sorts


def test_a_trace_that_goes_on_is_the_one_that_was_never_cut(subject):
    sampling = SAMPLED.model_copy(update={"repetition_penalty": 1.3})
    whole = generate(sharpened(subject), PROMPTS, sampling)
    again = [
        request_for(subject, r.name, r.prompt, sampling, r.tokens[:3]) for r in whole
    ]
    complete(subject, again, sampling)
    assert again == whole


def test_real_smollm2_answers_a_plain_question():
    subject = LoadedModel(SMOL, fluent=True)
    ids = chat_ids(subject.tokenizer, "What is the capital of France?", {})
    [request] = generate(subject, {"q": ids}, Sampling(max_new_tokens=8))
    assert "Paris" in subject.tokenizer.decode(request.tokens)


def test_a_special_tokens_name_in_a_problem_stays_text(subject):
    ids = chat_ids(subject.tokenizer, "Say <|endoftext|> now", {})
    assert ids.count(0) == 1 and "Say <|endoftext|> now" in subject.tokenizer.decode(
        ids
    )


@pytest.mark.parametrize(
    ("template", "options", "reply", "status", "answer"),
    [
        (f"{R1}.jinja", {}, "So.</think>True", "closed", "True"),
        (f"{R1}.jinja", {}, "\n</think>True", "empty", "True"),
        (f"{R1}.jinja", {}, "It is true that", "cut_off", ""),
        (f"{R1}.january-2025.jinja", {}, "<think>So.</think>True", "closed", "True"),
        (f"{R1}.january-2025.jinja", {}, "So.</think>True", "no_opener", "True"),
        (
            "Qwen3-8B/chat_template.jinja",
            {"enable_thinking": True},
            "<think>So",
            "cut_off",
            "",
        ),
        (
            "Qwen3-8B/chat_template.jinja",
            {"enable_thinking": False},
            "True",
            "empty",
            "True",
        ),
        ("Qwen2.5-7B-Instruct/chat_template.jinja", {}, "True", "none", "True"),
    ],
)
def test_think_spans_under_the_real_templates(
    checkpoint, samples, template, options, reply, status, answer
):
    tokenizer = LoadedModel(checkpoint("llama")).tokenizer
    tokenizer.add_bos_token = True
    tokenizer.chat_template = (samples / "model-files" / template).read_text()
    ids = chat_ids(tokenizer, "Is Rex shy?", options)
    turn = [{"role": "user", "content": "Is Rex shy?"}]
    whole = tokenizer.apply_chat_template(
        turn, tokenize=False, add_generation_prompt=True, **options
    )
    assert tokenizer.decode(ids) == whole
    assert ids.count(tokenizer.bos_token_id) == template.startswith(R1)
    assert (think_span(whole, reply), after_thinking(reply, status)) == (status, answer)


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("also some reason, so-called soé", ""),
        ("So, wait. Hmm\nso", "SowaitHmmso"),
        ("waiting; WAIT", "WAIT"),
    ],
)
def test_markers_are_whole_words(subject, text, marked):
    ids = np.array(subject.tokenizer.encode(text))
    mask = marker_mask(subject.tokenizer, ids, ["so", "wait", "hmm"])
    assert subject.tokenizer.decode(ids[mask]).replace(" ", "") == marked


def test_a_shared_start_is_read_once_and_changes_no_token(each):
    start = list(range(5, 55))
    prompts = {str(k): [*start, *range(100 + k, 102 + 2 * k)] for k in range(5)}
    prompts["only the start"] = start
    each.batch_traces = 3
    sampling = Sampling(max_new_tokens=6)
    alone = [generate(each, {name: ids}, sampling)[0] for name, ids in prompts.items()]
    read = []
    each.network.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: read.append(ids[0].numel())
    )
    assert generate(each, prompts, sampling) == alone
    assert sum(read) < 3 * len(start)


@pytest.mark.parametrize("rows", [1, 4, 64, 65])
def test_each_kind_of_cpu_product_is_the_plain_one(rows, monkeypatch):
    monkeypatch.setattr(arithmetic, "HAS_AVX512", True)
    layer = torch.nn.Linear(256, 300)
    x = torch.randn(1, rows, 256, generator=torch.Generator().manual_seed(0))
    expected = layer(x)
    arithmetic.use_onednn(layer)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), expected)
