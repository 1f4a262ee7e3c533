"""Pooled states of each bare prompt, with no chat template and no trace."""

from itertools import compress
from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers.models.extraction import Text, read
from helpers.models.hooks import named_layers
from helpers.models.model import Model
from helpers.models.pools import Pooler, Tokens, pools_of
from helpers.models.text import ANSWER_CUE, continuation_ids, cued_ids
from helpers.passes.base import Batch, Job, Pass
from helpers.store import Shard
from helpers.tasks.problem import Problem

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel


def prompt_states(
    subject: "LoadedModel", problems: list[Problem], layers: list[int]
) -> Shard:
    """Pool each prompt that fits the context. Only the pool `answer` reads the cue."""
    cue = len(continuation_ids(subject.tokenizer, ANSWER_CUE))
    every = [Text(p.id, cued_ids(subject.tokenizer, p.prompt)) for p in problems]
    lengths = pd.Series([len(text.ids) for text in every])
    kept = lengths <= subject.context
    texts = list(compress(every, kept))

    tokens = [Tokens(len(text.ids) - cue, cue=cue, name=text.name) for text in texts]
    pooler = Pooler(pools_of("prompts"), tokens)
    names = named_layers(layers)
    states = read(
        subject, texts, list(names), lambda site, k, x: pooler.states(names[site], k, x)
    )
    arrays = pooler.arrays({name: states[site] for site, name in names.items()})

    rows = pd.DataFrame({"id": [problem.id for problem in problems], "kept": kept})
    rows["prompt_tokens"] = lengths - cue
    for name in pooler.positions:
        rows[f"has_{name}"] = False
        rows.loc[kept, f"has_{name}"] = pooler.present(name)
    return Shard({"rows": rows}, arrays, {"tokens": int(lengths.sum())})


class Prompts(Pass):
    """Stores every pool of the bare prompt at each layer."""

    version = 2

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {"layers": self.layers(model, job), "pools": list(pools_of("prompts"))}

    def arrays(self, model: Model, job: Job) -> int:
        return len(pools_of("prompts")) * len(named_layers(self.layers(model, job)))

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        return prompt_states(subject, batch.problems, spec["layers"])


PASS = Prompts()
