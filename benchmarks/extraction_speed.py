"""Pooled states of every block, against a bare forward pass and two libraries.

Run with `python benchmarks/extraction_speed.py`. Each contender gets a process of
its own. The libraries run twice: as they come, in length-sorted batches of 16, and
with our batches, which the bare pass also has.
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.metadata import version

import numpy as np
import torch
from measure import MODEL, peak_memory
from torch import Tensor

from helpers.models.extraction import Text, batches, padded, read
from helpers.models.hooks import Site
from helpers.models.loading import LoadedModel
from helpers.settings import Task
from helpers.tasks import chains

COUNT, BLOCKS, ROUNDS = 48, 30, 3
Pass = Callable[[Tensor, Tensor], Tensor | None]


def bare(subject: LoadedModel) -> Pass:
    """The base model and nothing else: no hook, logits or pooling."""

    def run(ids: Tensor, _: Tensor) -> None:
        subject.network.base_model(ids, use_cache=False)

    return run


def transformer_lens(subject: LoadedModel) -> Pass:
    """Its cache, limited to the blocks' outputs."""
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(
        MODEL, hf_model=subject.network, device="cpu"
    )
    names = [f"blocks.{k}.hook_out" for k in range(BLOCKS)]

    def run(ids: Tensor, weights: Tensor) -> Tensor:
        _, cache = model.run_with_cache(ids, names_filter=names, stop_at_layer=BLOCKS)
        return torch.stack([(weights @ cache[name])[:, 0] for name in names])

    return run


def nnsight(subject: LoadedModel) -> Pass:
    """A trace that pools each block's output as it appears."""
    from nnsight import NNsight, save

    model = NNsight(subject.network.base_model)

    def run(ids: Tensor, weights: Tensor) -> Tensor:
        with model.trace(ids, use_cache=False):
            pooled = save(
                torch.stack([(weights @ block.output)[:, 0] for block in model.layers])
            )
        return pooled

    return run


# Each with whether it gets our batches.
CONTENDERS = {
    "ours": (None, True),
    "bare forward pass": (bare, True),
    "TransformerLens": (transformer_lens, False),
    "nnsight": (nnsight, False),
    "TransformerLens, our batches": (transformer_lens, True),
    "nnsight, our batches": (nnsight, True),
}


@cache
def prepared(name: str) -> Callable[[], np.ndarray]:
    """A job that gives the mean states (blocks, texts, hidden)."""
    contender, tuned = CONTENDERS[name]
    subject, out = LoadedModel(MODEL), np.zeros((BLOCKS, COUNT, 576), np.float32)
    problems = chains.generate(Task(reader="chains", form="distractors"), COUNT)
    texts = [Text(p.id, subject.tokenizer.encode(p.prompt)) for p in problems]
    sites = [Site("residual", k) for k in range(BLOCKS)]
    subject.network(padded([[1, 2]]))  # brings the weights into memory
    lengths = [len(text.ids) for text in texts]
    groups = batches(lengths, subject.batch_tokens)
    if not tuned:
        groups = np.argsort(lengths).reshape(-1, 16).tolist()
        for part in subject.network.modules():
            vars(part).pop("forward", None)
    run = contender(subject) if contender else None

    @torch.no_grad()
    def job() -> np.ndarray:
        if run is None:
            kept = read(subject, texts, sites, lambda _s, _i, x: x.mean(0))
            return np.stack([kept[site] for site in sites], out=out)
        for batch in groups:
            mask = padded([1] * len(texts[k].ids) for k in batch)
            weights = (mask / mask.sum(1, keepdim=True))[:, None]
            if (
                pooled := run(padded(texts[k].ids for k in batch), weights)
            ) is not None:
                out[:, batch] = pooled
        return out

    return job


def states(name: str) -> np.ndarray:
    """What a contender gives. This also warms it up."""
    return prepared(name)()


def measured(name: str) -> tuple[float, float]:
    """Seconds, and the peak MB above the loaded model."""
    return peak_memory(prepared(name))


if __name__ == "__main__":
    print(
        {
            name: version(name)
            for name in ("transformers", "transformer_lens", "nnsight")
        }
    )
    spawn = multiprocessing.get_context("spawn")
    pools = {name: ProcessPoolExecutor(1, spawn) for name in CONTENDERS}
    ours, _, *theirs = (pool.submit(states, n).result() for n, pool in pools.items())
    for arrays in theirs:
        np.testing.assert_allclose(arrays, ours, rtol=1e-3, atol=1e-2)
    # They take turns, so that a slow spell of the machine falls on all alike.
    rounds = [
        [pool.submit(measured, n).result() for n, pool in pools.items()]
        for _ in range(ROUNDS)
    ]
    medians = np.median(rounds, axis=0)
    for name, own, ratio in zip(pools, medians, medians / medians[0], strict=True):
        print(f"{name}: {own[0]:.2f} s ({ratio[0]:.2f} of ours), ", end="")
        print(f"{own[1]:.0f} MB ({ratio[1]:.2f} of ours)")
        pools[name].shutdown()
