import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import gguf
import pytest
import requests

from helpers import StudyError
from helpers.models import server as remote
from helpers.models.generation import generate
from helpers.models.loading import Subject
from helpers.settings import Sampling, Server

PROMPTS = {"a": [5, 6, 7], "b": [300, 41, 9, 500, 77], "c": [400]}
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
VLLM |= {"stop_token_ids", "return_token_ids"}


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
        (lambda body: (400, b"too long"), 1, "too long"),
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
    writer.add_context_length(256)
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
def llama(checkpoint, tmp_path):
    if not Path(program := os.environ.get("LLAMA_SERVER", "")).is_file():
        pytest.skip("LLAMA_SERVER is not set")
    write_gguf(Subject(checkpoint()), tmp_path / "tiny.gguf")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t 1 --log-disable"
    options += " -ctk f32 -ctv f32 -m tiny.gguf"
    command = [program, *options.split(), "--alias", checkpoint()]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            for _ in range(300):
                time.sleep(0.1)
                assert process.poll() is None
                with suppress(requests.ConnectionError):
                    if requests.get(f"http://127.0.0.1:{port}/health").ok:
                        break
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_llama_cpp_gives_the_same_greedy_tokens_as_transformers(subject, llama):
    ours = generate(subject, PROMPTS, GREEDY)
    assert ask(subject, llama, PROMPTS) == ours and len(ours[0].tokens) == 6
    subject.stop_ids = {ours[1].tokens[2]}
    assert ask(subject, llama, PROMPTS) == generate(subject, PROMPTS, GREEDY)
    warm = Sampling(temperature=1, top_k=3, max_new_tokens=6)
    assert (
        ask(subject, llama, PROMPTS, warm) == ask(subject, llama, PROMPTS, warm) != ours
    )
