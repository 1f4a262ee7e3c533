"""The logit lens: what each layer would predict, were it the last."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.models.architectures import block_parameters
from helpers.models.arithmetic import in_float32
from helpers.models.extraction import read, replayed
from helpers.models.hooks import Network, Site, device_of, module, output_logits
from helpers.models.model import Model
from helpers.models.text import continuation_ids, marker_mask
from helpers.passes.base import Batch, Job, Pass, Usage, Workload
from helpers.store import Shard
from helpers.tasks.problem import Problem

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

CHUNK_VALUES = 2**24  # logits held at once: 64 MB, however long the trace


def logits(network: Network, states: Tensor) -> Tensor:
    """A block's output (tokens, hidden), through the final norm afresh and the head.

    They are computed in float32, since bf16 rounds a logit of 16 to the nearest 0.125.
    """
    norm = module(network, Site("norm"))
    with in_float32(network):
        return output_logits(network, norm(states.to(device_of(norm), torch.float32)))


@torch.no_grad()
def readings(network: Network, states: Tensor, answer: int) -> np.ndarray:
    """KL from the final output, entropy and the answer's rank (layers, tokens, 3).

    `states` is (layers, tokens, hidden), and its last layer is the last block.
    """
    chunks = []
    for chunk in states.split(max(1, CHUNK_VALUES // network.config.vocab_size), 1):
        final = logits(network, chunk[-1]).log_softmax(1)
        layers = []
        for layer in chunk:
            log_p = logits(network, layer).log_softmax(1)
            kl = (final.exp() * (final - log_p)).sum(1)
            entropy = -(log_p.exp() * log_p).sum(1)
            rank = 1 + (log_p > log_p[:, answer, None]).sum(1)
            layers.append(torch.stack([kl, entropy, rank], 1).cpu())
        chunks.append(torch.stack(layers))
    return torch.cat(chunks, 1).numpy()


def _tail(count: int, _: Site, __: int, states: Tensor) -> Tensor:
    return states[-count:]


def lens(
    subject: "LoadedModel",
    problems: list[Problem],
    traces: pd.DataFrame,
    layers: list[int],
    markers: list[str],
) -> Shard:
    """Means over the generated marker tokens and the others, by problem and layer."""
    sites = [Site("residual", k) for k in layers]
    rows = []
    tokens = 0
    answers = {problem.id: problem.answer for problem in problems}
    traces = traces[traces.trace_ids.map(len) > 0]
    for text, ids in zip(replayed(traces), traces.trace_ids, strict=True):
        kept = read(subject, [text], sites, partial(_tail, len(ids)))
        states = torch.stack([torch.from_numpy(kept[site][0]) for site in sites])
        word = continuation_ids(subject.tokenizer, f" {answers[text.name]}")
        # Some tokenizers give the space before a number a token of its own.
        first = next(t for t in word if subject.tokenizer.decode([t]).strip())
        values = readings(subject.network, states, first)
        values[..., 2] = np.log10(values[..., 2]) if answers[text.name] else np.nan
        mask = marker_mask(subject.tokenizer, ids, markers)
        tokens += len(text.ids)
        for kind, chosen in ("marker", mask), ("other", ~mask):
            if chosen.any():
                means = values[:, chosen].mean(1)
                rows += [
                    (text.name, kind, k, *m) for k, m in zip(layers, means, strict=True)
                ]
    columns = ["id", "token", "layer", "kl", "entropy", "log_rank"]
    return Shard(
        {"rows": pd.DataFrame(rows, columns=columns)}, notes={"tokens": tokens}
    )


class Lens(Pass):
    """Reads each layer of each trace through the model's own output head."""

    version = 2
    reads_traces = True
    costly = True

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {"layers": self.layers(model, job), "markers": model.config.markers}

    def usage(self, model: Model, job: Job, work: Workload) -> Usage:
        heads = len(self.layers(model, job)) * model.shape.vocab * model.shape.hidden
        slower = 1 + heads / block_parameters(model.shape)
        work = replace(work, token_seconds=work.token_seconds * slower)
        return super().usage(model, job, work)

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        return lens(
            subject, batch.problems, batch.traces, spec["layers"], spec["markers"]
        )


PASS = Lens()
