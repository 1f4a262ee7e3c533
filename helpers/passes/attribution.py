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
from helpers.models.extraction import read, replayed
from helpers.models.hooks import Network, Part, Site, device_of, hooked, module
from helpers.models.model import Model
from helpers.models.pools import pool
from helpers.models.replies import NO_TRACE
from helpers.passes.base import Batch, Job, Pass
from helpers.passes.replay import trace_tokens
from helpers.settings import Study
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

PARTS: tuple[Part, ...] = ("input", "residual", "attention", "mlp", "heads")
STEPS = 24  # Gauss-Legendre nodes along the path
ABLATED = 4  # components


def head_weights(network: Network, layer: int, width: int) -> Tensor:
    """The attention projection (heads, head size, hidden), quantised or not."""
    projection = module(network, Site("heads", layer))
    device = device_of(projection)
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
    gradients = start.new_zeros(len(STATISTICS), *start.shape)
    with torch.enable_grad():
        for node, weight in zip(*np.polynomial.legendre.leggauss(STEPS), strict=True):
            point = torch.lerp(start, end, (node + 1) / 2).requires_grad_()
            for gradient, value in zip(gradients, measures(point), strict=True):
                gradient += (
                    weight / 2 * torch.autograd.grad(value, point, retain_graph=True)[0]
                )
    heads = states["heads"].view(len(start), len(weights), -1)
    rows = []
    totals = measures(end) - measures(start)
    for name, gradient, total in zip(
        STATISTICS, gradients, totals.tolist(), strict=True
    ):
        attention = float((gradient * states["attention"]).sum())
        mlp = float((gradient * states["mlp"]).sum())
        effects = {"total": total, "attention": attention, "mlp": mlp}
        effects["unexplained"] = total - attention - mlp
        rows += [(name, part, -1, effect) for part, effect in effects.items()]
        by_head = (torch.einsum("nd,hsd->nhs", gradient, weights) * heads).sum((0, 2))
        rows += [(name, "head", k, e) for k, e in enumerate(by_head.tolist())]
    return rows


def mean_ablated(
    network: Network, components: pd.DataFrame, means: dict[Site, Tensor]
) -> AbstractContextManager:
    """Hold each component (`layer, part, head`) at its mean.

    The first token keeps its own value, since later tokens use it as an attention sink.
    """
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
        changed = torch.where(
            held[site].to(states.device), means[site].to(states), states
        )
        changed[:, 0] = states[:, 0]
        return changed

    return hooked(network, held, hold)


@torch.no_grad()
def attribution(
    subject: "LoadedModel", traces: pd.DataFrame, layers: list[int], pool_name: str
) -> Shard:
    """Effects by block and component, and the last block's states after ablation.

    `traces` also has each `problem`'s own text. Tokens are pooled as in replay, without
    the chat template. `top` holds the heads and MLPs that most lower the participation
    ratio at their means. `control` does the same for those that change it least.
    """
    texts = replayed(traces)
    written = traces[~traces.stop.isin(NO_TRACE)].to_dict("records")
    tokens = [trace_tokens(subject.tokenizer, trace, []) for trace in written]
    chosen_pool = pool(pool_name)
    # The first token's massive activation would swamp a component's mean.
    averaged = [own.text[own.text > 0] for own in tokens]

    def reduce(_: Site, index: int, x: Tensor) -> Tensor:
        state = chosen_pool.state(x, chosen_pool.positions(tokens[index]))
        return torch.stack([state, pool("mean").state(x, averaged[index])])

    network = subject.network
    last = Site("residual", layers[-1])
    sites = [Site(part, layer) for layer in layers for part in PARTS]
    kept = {
        s: torch.from_numpy(np.array(v))
        for s, v in read(subject, texts, sites, reduce).items()
    }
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
    shares = torch.tensor([len(own) for own in averaged]) / sum(map(len, averaged))
    means = {site: shares @ values[:, 1] for site, values in kept.items()}
    arrays = {"none": kept[last][:, 0].numpy()}
    for name, components in chosen.items():
        with mean_ablated(network, components, means):
            arrays[name] = np.array(read(subject, texts, [last], reduce)[last])[:, 0]
    tables = {
        "rows": pd.DataFrame({"id": [text.name for text in texts]}),
        "effects": effects,
        "ablated": pd.concat(c.assign(ablation=name) for name, c in chosen.items()),
    }
    return Shard(tables, arrays, {"tokens": 3 * sum(len(text.ids) for text in texts)})


class Attribution(Pass):
    """Attributes compression in the late blocks, and checks that by ablation."""

    version = 2
    reads_traces = True
    costly = True
    forward_passes = 3

    def check(self, model: Model, job: Job) -> None:
        name = model.shape.architecture
        if not architecture(name).heads_sum:
            raise StudyError(
                f"Attribution cannot be exact for {name}, which puts a norm after its "
                "attention heads. Run it with study.passes=false."
            )

    def layers(self, model: Model, job: Job) -> list[int]:
        return model.late_layers

    def shard_size(self, study: Study) -> int:
        """The statistics are of all the problems together."""
        return study.mechanism_problems

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {"layers": self.layers(model, job), "pool": model.config.study.pool}

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        traces = batch.traces.assign(problem=[p.prompt for p in batch.problems])
        return attribution(subject, traces, spec["layers"], spec["pool"])


PASS = Attribution()
