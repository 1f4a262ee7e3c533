"""Which components of the late blocks compress the pooled states.

A block adds its attention and MLP outputs to its input, and pooling is linear. The
change in a statistic is split among them by integrated gradients along the straight
path from input to output, so the parts sum to the whole.
"""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.analysis.link import STATISTICS
from helpers.analysis.statistics import measures
from helpers.errors import StudyError
from helpers.models.architectures import architecture
from helpers.models.configured import ConfiguredModel
from helpers.models.extraction import Text, read, replayed
from helpers.models.hooks import Network, Part, Site, hooked, module
from helpers.models.pools import pool_plain_text
from helpers.passes.base import Batch, Job, Pass
from helpers.settings import Study
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import Subject

PARTS: tuple[Part, ...] = ("input", "residual", "attention", "mlp", "heads")
STEPS = 24  # Gauss-Legendre nodes along the path
ABLATED = 4  # components


def head_weights(network: Network, layer: int, width: int) -> Tensor:
    """The attention projection (heads, head size, hidden), quantised or not."""
    projection = module(network, Site("heads", layer))
    device = next(projection.parameters()).device
    basis = torch.eye(width + 1, width, dtype=network.dtype, device=device)
    outputs = projection(basis[None])[0].double()
    weights = outputs[:-1] - outputs[-1]  # the last row is the bias alone
    return weights.view(network.config.num_attention_heads, -1, weights.shape[1])


def split_change(
    states: dict[Part, Tensor], weights: Tensor
) -> list[tuple[str, str, int, float]]:
    """(measure, part, head, effect) for one block, from pooled states (n, width).

    The parts are `total`, `attention`, `mlp`, each `head`, and `unexplained`: what
    the quadrature and rounding leave over. `head` is -1 for all but heads.
    """
    start, end = states["input"], states["residual"]
    slopes = start.new_zeros(len(STATISTICS), *start.shape)
    with torch.enable_grad():
        for node, weight in zip(*np.polynomial.legendre.leggauss(STEPS), strict=True):
            point = torch.lerp(start, end, (node + 1) / 2).requires_grad_()
            for slope, value in zip(slopes, measures(point), strict=True):
                slope += (
                    weight / 2 * torch.autograd.grad(value, point, retain_graph=True)[0]
                )
    heads = states["heads"].view(len(start), len(weights), -1)
    rows = []
    totals = measures(end) - measures(start)
    for name, slope, total in zip(STATISTICS, slopes, totals.tolist(), strict=True):
        attention = float((slope * states["attention"]).sum())
        mlp = float((slope * states["mlp"]).sum())
        effects = {"total": total, "attention": attention, "mlp": mlp}
        effects["unexplained"] = total - attention - mlp
        rows += [(name, part, -1, effect) for part, effect in effects.items()]
        by_head = (torch.einsum("nd,hsd->nhs", slope, weights) * heads).sum((0, 2))
        rows += [(name, "head", k, e) for k, e in enumerate(by_head.tolist())]
    return rows


def mean_ablated(
    network: Network, components: pd.DataFrame, means: dict[Site, Tensor]
) -> AbstractContextManager:
    """Hold each component (`layer, part, head`) at its mean over all tokens."""
    held: dict[Site, Tensor] = {}
    for layer, part, head in zip(
        components.layer, components.part, components["head"], strict=True
    ):
        site = Site("heads" if part == "head" else "mlp", layer)
        mask = held.setdefault(site, torch.zeros(len(means[site]), dtype=torch.bool))
        if part == "head":
            mask.view(network.config.num_attention_heads, -1)[head] = True
        else:
            mask[:] = True

    def hold(site: Site, states: Tensor) -> Tensor:
        return torch.where(held[site].to(states.device), means[site].to(states), states)

    return hooked(network, held, hold)


@torch.no_grad()
def attribution(
    subject: "Subject", texts: list[Text], layers: list[int], pool: str
) -> Shard:
    """Effects by block and component, and the last block's states after ablation.

    `top` holds the heads and MLPs that most lower the participation ratio at their
    means. `control` does the same for those that change it least.
    """

    def reduce(_: Site, __: int, x: Tensor) -> Tensor:
        return torch.stack([pool_plain_text(pool, x), x.sum(0)])

    network = subject.network
    last = Site("residual", layers[-1])
    sites = [Site(part, layer) for layer in layers for part in PARTS]
    kept = {
        s: torch.from_numpy(np.array(v))
        for s, v in read(subject, texts, sites, reduce).items()
    }
    tokens = sum(len(text.ids) for text in texts)
    rows = []
    for layer in layers:
        states = {part: kept[Site(part, layer)][:, 0] for part in PARTS}
        weights = head_weights(network, layer, states["heads"].shape[1])
        states = {part: x.to(weights) for part, x in states.items()}
        rows += [(layer, *row) for row in split_change(states, weights)]
    effects = pd.DataFrame(rows, columns=["layer", "measure", "part", "head", "effect"])
    ranked = effects.query(
        "measure == 'participation_ratio' and part in ('head', 'mlp')"
    )
    chosen = {
        "top": ranked.nsmallest(ABLATED, "effect"),
        "control": ranked.loc[ranked.effect.abs().nsmallest(ABLATED).index],
    }
    means = {site: values[:, 1].sum(0) / tokens for site, values in kept.items()}
    arrays = {"none": kept[last][:, 0].numpy()}
    for name, components in chosen.items():
        with mean_ablated(network, components, means):
            arrays[name] = np.array(read(subject, texts, [last], reduce)[last])[:, 0]
    tables = {
        "rows": pd.DataFrame({"id": [text.name for text in texts]}),
        "effects": effects,
        "ablated": pd.concat(c.assign(ablation=name) for name, c in chosen.items()),
    }
    return Shard(tables, arrays, {"tokens": 3 * tokens})


class Attribution(Pass):
    """Attributes compression in the late blocks, and checks that by ablation."""

    reads_traces = True
    costly = True
    forward_passes = 3

    def check(self, model: ConfiguredModel, job: Job) -> None:
        name = model.shape.architecture
        if not architecture(name).heads_sum:
            raise StudyError(
                f"Attribution cannot be exact for {name}, which puts a norm after its "
                "attention heads. Run it with study.passes=false."
            )

    def layers(self, model: ConfiguredModel, job: Job) -> list[int]:
        return model.late_layers

    def shard_size(self, study: Study) -> int:
        """The statistics are of all the problems together."""
        return study.mechanism_problems

    def key(self, model: ConfiguredModel, job: Job) -> dict[str, Any]:
        return {"layers": self.layers(model, job), "pool": model.config.study.pool}

    def make(self, subject: "Subject", spec: dict[str, Any], batch: Batch) -> Shard:
        texts = replayed(batch.traces)
        return attribution(subject, texts, spec["layers"], spec["pool"])


PASS = Attribution()
