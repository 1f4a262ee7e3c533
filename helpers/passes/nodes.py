"""A state for each node of a proof graph, read as a continuation of its problem.

No node sees another, so the order of presentation cannot give distance away. All the
nodes of a problem take one forward pass.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.models.extraction import Text, read
from helpers.models.hooks import Site
from helpers.models.model import Model
from helpers.models.pools import pool_plain_text
from helpers.models.text import continuation_ids, plain_ids
from helpers.passes.base import Batch, Job, Pass
from helpers.store import Shard
from helpers.tasks.problem import Problem

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel


def node_states(
    subject: "LoadedModel",
    problems: list[Problem],
    layers: list[int],
    pool: str,
    opening: str | None = None,
) -> Shard:
    """Pool each node, after its problem's context or else after a given opening."""
    tokenizer = subject.tokenizer
    texts = []
    rows = []
    for problem in problems:
        context = plain_ids(tokenizer, problem.context)
        nodes = [continuation_ids(tokenizer, f" {node}") for node in problem.nodes]
        lengths = [len(node) for node in nodes]
        # Judged with the context either way, so that both readings have the same rows.
        kept = len(context) + max(lengths) <= subject.context
        if kept:
            start = plain_ids(tokenizer, opening) if opening else context
            texts.append(Text.branched(problem.id, start, nodes))
        rows.append({"id": problem.id, "kept": kept, "node_tokens": lengths})

    def reduce(_: Site, index: int, x: Tensor) -> Tensor:
        sizes = np.bincount(texts[index].branches or ()).tolist()
        _context, *nodes = x.split(sizes)
        return torch.stack([pool_plain_text(pool, node) for node in nodes])

    states = read(subject, texts, [Site("residual", k) for k in layers], reduce)
    arrays = {
        f"{pool}/{site.layer}": np.concatenate(graphs)
        for site, graphs in states.items()
        if graphs
    }
    tokens = sum(len(text.ids) for text in texts)
    return Shard({"rows": pd.DataFrame(rows)}, arrays, {"tokens": tokens})


class Nodes(Pass):
    """Stores the study's pool of each node at a few layers."""

    version = 2
    reads_graphs = True
    opening: str | None = None

    def texts(self, problem: Problem) -> list[str]:
        return [self.opening or problem.prompt, *problem.nodes]

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {"layers": self.layers(model, job), "pool": model.config.study.pool}

    def arrays(self, model: Model, job: Job) -> int:
        return len(self.layers(model, job))

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        return node_states(
            subject, batch.problems, spec["layers"], spec["pool"], self.opening
        )


PASS = Nodes()
