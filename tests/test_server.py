import json
import os
import shutil
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import gguf
import pytest
import requests
from conftest import maker

from helpers import StudyError
from helpers.config import load_config
from helpers.config.arguments import token_arguments
from helpers.config.overrides import recorded, trial
from helpers.models import launcher
from helpers.models import server as remote
from helpers.models.generation import generate
from helpers.models.launcher import arguments
from helpers.passes.base import Job
from helpers.settings import Sampling, Server
from helpers.study.passes import passes

PROMPTS = {"a": [5, 6, 7], "b": [300, 41, 9, 500, 77], "c": [400]}
TRACES = Job("traces", "chains")
GREEDY = Sampling(max_new_tokens=6)
# The fields of vLLM's CompletionRequest that we rely on.
VLLM = {
    "model",
    "prompt",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
}
VLLM |= {"repetition_penalty", "presence_penalty", "frequency_penalty", "logprobs"}
VLLM |= {"stop_token_ids", "return_token_ids", "stream", "stream_options"}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT", 0)


def vllm_reply(body, ids=(8, 9, 0), reason="stop", count=3, **changes):
    choice = {"index": 0, "text": "ignored", "finish_reason": reason, "token_ids": ids}
    usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": count}
    return 200, json.dumps({"choices": [choice], "usage": usage} | changes).encode()


def ask(subject, url, prompts=None, sampling=GREEDY):
    server = Server(url=f"{url}/v1", precision="bf16", retries=2)
    return generate(subject, prompts or {"a": [5, 6]}, sampling, server)


def test_vllms_form_with_retries_and_no_weights(subject, loopback):
    seen = []

    def answer(path, body):
        seen.append((path, body))
        return (503, b"busy") if len(seen) < 3 else vllm_reply(body)

    [request] = ask(subject, loopback(answer))
    assert (request.tokens, request.stop) == ([8, 9], "end")
    path, body = seen[-1]
    assert (path, body["prompt"], body["top_k"]) == ("/v1/completions", [5, 6], -1)
    assert body.keys() - VLLM == {"repeat_penalty"} and body.keys() > VLLM
    assert "network" not in vars(subject)


@pytest.mark.parametrize(
    ("answer", "tries", "cause"),
    [
        (lambda body: (503, b"busy"), 3, "try 3: status 503"),
        (lambda body: (200, b"<html>"), 3, "try 3"),
        (lambda body: (404, b"no such model"), 1, "no such model"),
        (lambda body: vllm_reply(body, None), 1, "lacks token ids"),
        (lambda body: vllm_reply(body, [8]), 1, "returned 1 ids"),
        (lambda body: vllm_reply({"prompt": [0, 5, 6]}), 1, "counted 3 prompt"),
        (lambda body: vllm_reply(body, model="other"), 1, "answered as 'other'"),
        (lambda body: vllm_reply(body, [8, 1024, 0]), 1, "outside the model's"),
        (lambda body: vllm_reply(body, [8, -1, 0]), 1, "outside the model's"),
        (lambda body: vllm_reply(body, [8] * 7, count=7), 1, "past the limit of 6"),
        (lambda body: vllm_reply(body, [8] * 3, "length"), 1, "after 3 of 6"),
        (lambda body: vllm_reply(body, reason="abort"), 3, "try 3: .*abort"),
        (lambda body: vllm_reply(body, reason="error"), 1, "reason 'error'"),
    ],
)
def test_a_failing_server_is_tried_a_bounded_number_of_times(
    subject, loopback, answer, tries, cause
):
    seen = []
    with pytest.raises(StudyError, match=cause):
        ask(subject, loopback(lambda _, body: seen.append(body) or answer(body)))
    assert len(seen) == tries


def write_gguf(subject, path):
    config, writer = subject.config, gguf.GGUFWriter(path, "qwen2")
    writer.add_context_length(1024)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    # Every token is a plain word, since llama.cpp withholds half a character.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([f"w{k}" for k in range(config.vocab_size)])
    writer.add_token_merges(["w 1"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, config.num_hidden_layers)
    for name, weight in subject.network.state_dict().items():
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def llama(project, subject):
    """The overrides with which llama.cpp serves the model `tiny`."""
    if not Path(os.environ.get("LLAMA_SERVER", "")).is_file():
        pytest.skip("LLAMA_SERVER is not set")
    (project / "gguf").mkdir()
    write_gguf(subject, project / "gguf/tiny.gguf")
    return ["serve=llama_cpp", "model.sampling.temperature=0"]


def test_llama_cpp_gives_the_same_greedy_tokens_as_transformers(subject, llama):
    runtime = maker(*llama).runtime
    runtime.serve(runtime.model.settings.server, 256)
    launched = runtime.launched
    try:
        url = launched.address
        ours = generate(subject, PROMPTS, GREEDY)
        assert ask(subject, url, PROMPTS) == ours and len(ours[0].tokens) == 6
        subject.stop_ids = {ours[1].tokens[2]}
        assert ask(subject, url, PROMPTS) == generate(subject, PROMPTS, GREEDY)
        warm = Sampling(temperature=1, top_k=3, max_new_tokens=6)
        sampled = ask(subject, url, PROMPTS, warm)
        assert ask(subject, url, PROMPTS, warm) == sampled != ours
    finally:
        launched.stop()


def test_one_setting_starts_the_server_and_stops_it_before_the_states(llama):
    served = maker(*llama)
    traces = served.ensure(TRACES)
    assert (traces.spec["engine"], traces.spec["precision"]) == ("llama.cpp", "float32")
    assert traces.receipts()[0]["server"].startswith("b")
    assert not served.runtime.held().loaded
    address = served.runtime.launched.address
    assert address.startswith("http://127.0.0.1:")
    assert requests.get(f"{address}/health").ok
    served.ensure(Job("replay", "chains"))
    with pytest.raises(requests.ConnectionError):
        requests.get(f"{address}/health")
    ours = maker(llama[1], "regenerate=true").ensure(TRACES)
    assert ours != traces and ours.table().text.equals(traces.table().text)


def test_a_server_that_dies_is_named_with_its_last_words(llama, project):
    (project / "gguf/tiny.gguf").write_bytes(b"cut")
    said = passes(maker(*llama).model.config.overrides, "tiny")
    assert said.count("llama.cpp died with status 1") == 1 and "model" in said


def test_a_server_that_is_never_ready_is_given_up_and_ended(project):
    sleeper = [
        "serve.program=sh",
        "serve.compiler=false",
        "serve.arguments=[-c,'sleep 99 & echo $! >pid; wait']",
    ]
    with pytest.raises(StudyError, match="not ready after"):
        maker("serve=vllm", "serve.start_minutes=0.02", *sleeper).ensure(TRACES)
    state = Path("/proc", (project / "pid").read_text().strip(), "stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_vllm_gets_loopback_the_revision_a_context_and_both_cards(project):
    config = load_config(["study=full", "serve=vllm", "serve.program=true"])
    fields = {"id": "x", "revision": "abc123", "context": 9216, "port": 1, "gpus": 2}
    words = " ".join(arguments(config.serve, fields))
    for part in "--host 127.0.0.1", "--revision abc123", "--max-model-len 9216":
        assert part in words
    assert "--tensor-parallel-size 2" in words and "trust" not in words
    assert "gpu-memory-utilization" not in words
    model = config.models["r1_llama_70b"]
    assert (model.server.label, model.server.precision) == ("vllm", "bf16")
    assert model.precision == "nf4" and not model.server.logprobs
    assert config.models["r1_qwen_7b_wrapped"].server is None
    with pytest.raises(StudyError, match="Cannot find"):
        maker("serve=vllm").ensure(TRACES)


def test_retry_after_is_waited_for(subject, loopback):
    times = []

    def answer(_, body):
        times.append(time.monotonic())
        return vllm_reply(body) if times[1:] else (429, b"", ("Retry-After", "1"))

    ask(subject, loopback(answer))
    assert times[1] - times[0] >= 1


def streamed(body, ids, stall=None):
    """Send one token to a chunk, as vLLM does, and then finish or fall silent."""

    def events():
        for token in ids:
            yield {"choices": [{"token_ids": [token], "finish_reason": None}]}
        if stall:
            stall.wait(30)
        yield {"choices": [{"token_ids": [], "finish_reason": "length"}]}
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": len(ids)}
        yield {"choices": [], "usage": usage, "system_fingerprint": "vllm-0.36.0"}

    lines = (f"data: {json.dumps(event)}\n\n".encode() for event in events())
    return 200, lines, ("Content-Type", "text/event-stream")


def test_a_trace_that_times_out_keeps_its_tokens_even_between_runs(project, loopback):
    stall = threading.Event()
    asked = []

    def answer(_, body):
        asked.append(body["max_tokens"])
        if stall.is_set():
            return streamed(body, [9] * body["max_tokens"])
        return streamed(body, [7, 8] if len(asked) == 1 else [], stall)

    url = loopback(answer)
    server = (
        f"model.server={{url:'{url}',precision:bf16,retries:0,timeout:0.5,requests:1}}"
    )
    with pytest.raises(StudyError, match="timed out"):
        maker(server, "study.traces=2").ensure(TRACES)
    stall.set()
    entry = maker(server, "study.traces=2").ensure(TRACES)
    assert entry.table().trace_ids[0].tolist() == [7, 8, 9, 9, 9, 9]
    assert asked == [6, 4, 6, 4, 6] and entry.receipts()[0]["server"] == "vllm-0.36.0"


@pytest.mark.parametrize(
    ("more", "label"),
    [
        ("--quantization fp8", "--quantization fp8"),
        ("--kv_cache_dtype=fp8 --max-num-seqs 3", "--kv-cache-dtype fp8"),
        ("--cache-type-k q4_0 -ngl 99", "--cache-type-k q4_0"),
        ("--lora /home/me/a.gguf --a-new-flag", "--a-new-flag --lora a.gguf"),
        ("--model gguf/{model}-Q4.gguf", "--model gguf/{model}-Q4.gguf"),
        ("--lora a/{model}.gguf", "--lora a/{model}.gguf"),
        ("--load-format dummy --log-file a", "--load-format dummy"),
        ("--logit-bias 15-inf", "--logit-bias 15-inf"),
        ("--gpu-memory-utilization 0.9 --enforce-eager --api-key abc", ""),
    ],
)
def test_only_arguments_that_can_change_tokens_are_in_the_label(more, label):
    for name in "vllm", "llama_cpp":
        own = load_config([f"serve={name}"]).serve.arguments
        assert token_arguments([*own, *more.split()]) == label


def test_a_manifest_keeps_the_arguments_that_give_its_label():
    def label(overrides):
        return load_config(overrides).models["r1_qwen_7b"].server.label

    plain = ["study=full", "serve=vllm"]
    assert recorded([*plain, "serve.arguments=[serve,'{id}',--port,1]"]) == plain
    other = [
        *plain,
        "serve.arguments=[serve,/me/awq,--api-key,hunter1,hunter2,--seed,1]",
    ]
    kept = recorded(other)
    assert label(kept) == label(other) == "vllm --seed 1 serve awq"
    assert trial(kept) != trial(plain) and recorded(kept) == kept
    assert "hunter" not in str(kept) and "/me" not in str(kept)


def test_other_arguments_give_other_traces_and_forgetting_them_stops(llama):
    own = maker(*llama).model.config.serve.arguments
    rounded = [word.replace("f32", "f16") for word in own]
    traces = maker(*llama, f"serve.arguments={json.dumps(rounded)}").ensure(TRACES)
    assert traces.spec["engine"] == "llama.cpp --cache-type-k f16 --cache-type-v f16"
    with pytest.raises(StudyError, match=r"f16 in serve.arguments"):
        maker(*llama).ensure(TRACES)
    with pytest.raises(StudyError, match="add serve=llama_cpp"):
        maker(llama[1]).ensure(TRACES)


def test_what_would_end_vllm_is_found_before_it_starts(project, monkeypatch):
    serve = load_config(["serve=vllm", "serve.program=/bin/true"]).serve
    monkeypatch.setenv("CC", "/bin/true")
    monkeypatch.setattr(launcher, "_driver", lambda: 595)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**26))
    launcher.check_machine(serve, project, 1, 1)
    with pytest.raises(
        StudyError, match="2 cards for this model, and the machine has 1"
    ):
        launcher.check_machine(serve, project, 2, 1)
    with pytest.raises(StudyError, match="640 MiB of /dev/shm"):
        launcher.check_machine(serve, project, 2, 2)
    monkeypatch.setenv("CC", "absent")
    with pytest.raises(StudyError, match="C compiler"):
        launcher.check_machine(serve, project, 1, 1)
    monkeypatch.setattr(launcher, "_driver", lambda: 580)
    with pytest.raises(StudyError, match="driver 595"):
        launcher.check_machine(serve, project, 1, 1)


def test_a_server_gets_a_short_socket_path_and_no_key_and_its_log_is_kept(
    project, monkeypatch
):
    (long := project / ("x" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    monkeypatch.setenv("VLLM_API_KEY", "inherited")
    (project / "dies.sh").write_text(
        "echo ValueError: in $VLLM_RPC_BASE_PATH with [$VLLM_API_KEY]\n"
        "seq 500; echo RuntimeError: see root cause above; exit 1\n"
    )
    dying = "serve=vllm", "serve.compiler=false", "serve.program=sh"
    for _ in range(2):
        with pytest.raises(StudyError, match=r"ValueError: in /tmp with \[\]$"):
            maker(*dying, "serve.arguments=[dies.sh]").ensure(TRACES)
    log = project / "data/runs/tiny/server.tiny.log"
    assert log.read_text().count("root cause") == 2
