"""Random checkpoints of a given shape, made offline, for rehearsals and tests."""

import shutil
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from helpers.settings import Shape, Task
from helpers.tasks import chains, trees

END, TURN = "<|endoftext|>", "<|turn|>"
MARKERS = " So Wait Therefore"
TEMPLATE = "{{ bos_token }}{{ messages[0].content }}" + TURN
THINKING = "<think>"
SWITCHED = (
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n"
    "{% else %}OTHERWISE{% endif %}"
)


def configuration(shape: Shape, **options: Any) -> Any:
    """A transformers config with this shape."""
    sizes = {
        "num_hidden_layers": shape.blocks,
        "hidden_size": shape.hidden,
        "num_attention_heads": shape.heads,
        "vocab_size": shape.vocab,
        "max_position_embeddings": 32768,
        "pad_token_id": None,
    }
    if shape.architecture == "gpt2":
        sizes["n_inner"] = shape.mlp
    else:
        sizes["intermediate_size"] = shape.mlp
        sizes["head_dim"] = shape.head_size
        sizes["num_key_value_heads"] = shape.kv_heads
    if shape.experts:
        sizes["num_experts"] = shape.experts
        sizes["num_experts_per_tok"] = min(2, shape.experts)
        sizes["moe_intermediate_size"] = shape.mlp
    sizes.update(options)
    return AutoConfig.for_model(shape.architecture, **sizes)


@cache
def _vocabulary(size: int) -> str:
    task = Task(reader="chains", form="distractors", depth=3)
    problems = chains.generate(task, 200) + trees.generate(task, 20)
    corpus = [f"{p.prompt}\nAnswer: {p.answer}{MARKERS}" for p in problems]
    model = ByteLevelBPETokenizer()
    model.train_from_iterator(corpus, size, 1, False, [END, TURN])
    return model.to_str()


@torch.no_grad()
def make_checkpoint(
    folder: Path, shape: Shape, reasoning: bool = False, **options: Any
) -> None:
    """Save seeded random weights with a tokenizer and a chat template, if absent."""
    if folder.exists():
        return
    transformers.logging.disable_progress_bar()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary(shape.vocab)),
        bos_token=END,
        eos_token=END,
    )
    if shape.architecture != "gpt2":
        opens = reasoning and shape.architecture != "qwen3"
        ending = THINKING if opens else ""
        tokenizer.chat_template = TEMPLATE + SWITCHED.replace("OTHERWISE", ending)
    config = configuration(shape, bos_token_id=0, eos_token_id=0, **options)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = AutoModelForCausalLM.from_config(config)
    if reasoning:
        # One constant feature favours the markers, so that traces have some to pool.
        network.get_input_embeddings().weight[:, 0] = 1.0
        network.lm_head.weight[tokenizer.encode(MARKERS), 0] = 0.3
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    network.save_pretrained(partial)
    tokenizer.save_pretrained(partial)
    partial.rename(folder)
