"""Reading a model with part of its weights in memory, against a whole load.

`python benchmarks/offload.py` reads SmolLM3-3B in float32 both ways, and needs 14 GB.
With `--7b FOLDER` it writes 15 GB of random weights of the 7B shape there, and reads
them on a budget of 16 GB less what the process itself takes.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from measure import peak_private
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import helpers
from helpers.config import load_config
from helpers.models.tiny import configuration
from helpers.settings import Task
from helpers.tasks import chains

MODEL = "HuggingFaceTB/SmolLM3-3B"


def _read(model: str, count: int, memory_gb: float | None) -> tuple:
    problems = chains.generate(Task(reader="chains", form="matched"), count)
    texts = [problem.prompt for problem in problems]
    tokens = sum(map(len, AutoTokenizer.from_pretrained(model)(texts).input_ids))
    seconds, megabytes, states = peak_private(
        lambda: helpers.hidden_states(model, texts, memory_gb=memory_gb)
    )
    print(
        f"memory_gb={memory_gb}: {tokens} tokens in {seconds:.0f} s with loading, "
        f"{tokens / seconds:.1f} a second, {megabytes / 1000:.2f} GB of private memory",
        flush=True,
    )
    return seconds, states


def read(model: str, count: int, memory_gb: float | None) -> tuple[float, np.ndarray]:
    """The seconds and the states of one reading, in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_read, model, count, memory_gb).result()


def write_7b(folder: Path) -> None:
    """Save random bf16 weights of the 7B distill's shape, a matrix to a file."""
    config = configuration(load_config(["study=gap"]).models["r1_qwen_7b"].shape)
    config.save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    with torch.device("meta"):
        empty = AutoModelForCausalLM.from_config(config)
    files = {}
    for index, (name, weight) in enumerate(empty.state_dict().items()):
        files[name] = f"model-{index}.safetensors"
        row = 0.02 * torch.randn(weight.shape[-1] + len(weight), dtype=torch.bfloat16)
        shifted = row.as_strided(weight.shape, [1] * weight.ndim)  # quick to draw
        save_file({name: shifted.contiguous()}, folder / files[name])
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    if "--7b" in sys.argv:
        write_7b(Path(sys.argv[-1]))
        _, states = read(sys.argv[-1], 10, 14)
        print(f"States of shape {states.shape}, finite: {np.isfinite(states).all()}")
    else:
        whole_seconds, whole = read(MODEL, 24, None)
        seconds, states = read(MODEL, 24, 3)
        print(f"{whole_seconds / seconds:.0%} of the speed of a whole load")
        print(f"The states differ by at most {np.abs(states - whole).max()}")
