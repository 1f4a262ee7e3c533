"""CUDA against the CPU, then speed and memory with random weights at real shapes.

Run with `python benchmarks/gpu_check.py`. It needs no network. It writes its rates to
the store, where `study plan` finds them. With `--tiny` it runs the same code at toy
shapes, on the CPU if there is no GPU, and measures nothing real. Other arguments are
overrides, such as `root=DIR`.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from measure import timed
from transformers import AutoModelForCausalLM

import helpers
from helpers import environment
from helpers.config import load_config
from helpers.models.architectures import ARCHITECTURES, block_parameters
from helpers.models.extraction import Text, read, release_memory
from helpers.models.generation import generate
from helpers.models.hooks import Site, blocks
from helpers.models.loading import LoadedModel
from helpers.models.quantisation import bitsandbytes
from helpers.models.tiny import configuration, make_checkpoint
from helpers.models.untrained import reinitialise
from helpers.probes.planted import plant
from helpers.settings import Sampling, Shape
from helpers.study.rates import keep_rates

TINY = "--tiny" in sys.argv
CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
TOY = {
    "blocks": 3,
    "hidden": 128,
    "heads": 2,
    "kv_heads": 1,
    "head_size": 64,
    "mlp": 128,
}
TOLERANCES = {"float32": 1e-3, "fp16": 0.02, "bf16": 0.05, "int8": 0.1, "nf4": 0.3}


def last_states(subject: LoadedModel, rows: list[list[int]]) -> np.ndarray:
    """The last block's mean state for each row of ids."""
    texts = [Text(str(k), ids) for k, ids in enumerate(rows)]
    [states] = read(
        subject, texts, [Site("residual")], lambda _s, _i, x: x.mean(0)
    ).values()
    return np.array(states)


def agreement(folder: Path) -> bool:
    """States, greedy traces and probes on the device against float32 on the CPU."""
    rows = [list(range(5, 5 + length)) for length in (3, 9, 20)]
    prompts, greedy = dict(zip("abc", rows, strict=True)), Sampling(max_new_tokens=8)
    passed = {}
    for name in ARCHITECTURES:
        experts = 4 if name.endswith("_moe") else 0
        shape = Shape(architecture=name, vocab=1024, experts=experts, **TOY)
        make_checkpoint(folder / name, shape)
        reference = LoadedModel(str(folder / name))
        reference.network = AutoModelForCausalLM.from_pretrained(folder / name)
        expected = last_states(reference, rows)
        for precision, tolerance in TOLERANCES.items():
            if experts and precision in ("int8", "nf4"):
                continue  # bitsandbytes cannot quantise experts, so these are refused
            subject = LoadedModel(str(folder / name), precision=precision)
            difference = last_states(subject, rows) - expected
            error = np.linalg.norm(difference) / np.linalg.norm(expected)
            passed[f"{name} {precision} states (error {error:.0e})"] = error < tolerance
            traces = generate(subject, prompts, greedy)
            if precision == "float32":
                same = traces == generate(reference, prompts, greedy)
                passed[f"{name} greedy traces"] = same
    here = helpers.probe(*plant("hyperbolic"), seeds=1, device="cpu")
    there = helpers.probe(*plant("hyperbolic"), seeds=1, device=DEVICE)
    passed["probes"] = np.allclose(here.spearman, there.spearman, atol=0.01)
    for check, result in passed.items():
        print(f"{check}: {'ok' if result else 'FAILED'}")
    return all(passed.values())


def random_subject(folder: Path, shape: Shape) -> LoadedModel:
    """Random nf4 weights, built a layer at a time so that they never exist in full."""
    bnb = bitsandbytes()
    subject = LoadedModel(str(folder / "qwen2"), precision="nf4")
    subject.config = configuration(shape)
    subject.stop_ids = set()
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(subject.config, dtype=torch.bfloat16)
    layers, network.model.layers = blocks(network), torch.nn.ModuleList()
    network.to_empty(device=DEVICE)
    network.model.rotary_emb = type(network.model.rotary_emb)(subject.config).to(DEVICE)
    for name, part in list(layers.named_modules()):
        if isinstance(part, torch.nn.Linear):
            sizes = part.in_features, part.out_features
            packed = bnb.nn.Linear4bit(
                *sizes, False, torch.bfloat16, quant_type="nf4", device="meta"
            )
            packed.weight = bnb.nn.Params4bit(
                torch.zeros(64, 64), False, quant_type="nf4"
            ).to(DEVICE)
            layers.set_submodule(name, packed)
        elif hasattr(part, "weight"):
            part.to_empty(device=DEVICE)
    network.model.layers = layers
    reinitialise(network.eval().requires_grad_(False))
    subject.network, subject.batch_tokens, subject.batch_traces = network, 16384, 128
    return subject


def throughput(name: str, subject: LoadedModel, shape: Shape) -> dict[str, float]:
    """Print tokens a second and peak memory, and return the rates of `costs`."""
    scale, rng = 32 if TINY else 1, np.random.default_rng(0)

    def ids(count: int, length: int) -> list[list[int]]:
        return rng.integers(2, 1000, (count, length // scale)).tolist()

    prompts = {str(k): row for k, row in enumerate(ids(128, 200))}
    sampling = Sampling(temperature=0.6, top_p=0.95, max_new_tokens=256 // scale)
    jobs = {
        "generation": (128 * 256, lambda: generate(subject, prompts, sampling)),
        "extraction": (32 * 2048, lambda: last_states(subject, ids(32, 2048))),
        "one long trace": (32000, lambda: last_states(subject, ids(1, 32000))),
    }
    last_states(subject, ids(2, 64))  # warms the kernels up
    taken = {}
    for job, (tokens, run) in jobs.items():
        if CUDA:
            torch.cuda.reset_peak_memory_stats()
        seconds, _ = timed(run)
        taken[job] = seconds
        peak = (
            f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if CUDA else ""
        )
        print(f"{name}, nf4, {job}: {tokens / scale / seconds:,.0f} tokens/s{peak}")

    # What generation takes beyond its arithmetic is the fixed cost of its steps.
    token_seconds = taken["extraction"] / (32 * 2048 // scale)
    arithmetic = token_seconds * 128 * (200 + 256) / scale
    step = max(0, taken["generation"] - arithmetic) / sampling.max_new_tokens
    return {
        "teraflops": 2 * block_parameters(shape) / token_seconds / 1e12,
        "block_milliseconds": 1000 * step / shape.blocks,
    }


if __name__ == "__main__":
    if not (CUDA or TINY):
        sys.exit("There is no CUDA device here, so nothing was checked.")
    print(torch.cuda.get_device_name() if CUDA else "No GPU: the CPU against itself.")
    overrides = [argument for argument in sys.argv[1:] if argument != "--tiny"]
    config = load_config(["study=minimum", *overrides])
    hardware = "toy shapes" if TINY else environment.hardware()
    with TemporaryDirectory() as home:
        agreed = agreement(Path(home))
        for model in "r1_qwen_7b", "r1_qwen_32b":
            shape = config.models[model].shape.model_copy(
                update=TOY | {"vocab": 1024} if TINY else {}
            )
            name = "toy shape" if TINY else f"shape of {model}"
            rates = throughput(name, random_subject(Path(home), shape), shape)
            keep_rates(config.store, hardware, shape, **rates)
            release_memory()
    print(f"`study plan` will use these rates where costs.hardware is in {hardware!r}.")
    sys.exit(not agreed)
