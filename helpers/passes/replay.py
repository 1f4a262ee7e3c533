"""Pooled states of each prompt and its trace, replayed from their stored ids."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from helpers.analysis.tokens import TokenStatistics
from helpers.models.configured import ConfiguredModel
from helpers.models.extraction import read, replayed
from helpers.models.hooks import Site, named_layers
from helpers.models.pools import Pooler, Tokens, pools_of
from helpers.models.text import marker_mask
from helpers.passes.base import Batch, Job, Pass
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import Subject


def _tokens(subject: "Subject", trace: dict, markers: list[str]) -> Tokens:
    prompt = len(trace["prompt_ids"])
    is_marker = marker_mask(subject.tokenizer, trace["trace_ids"], markers)
    return Tokens(
        prompt=prompt,
        trace=len(trace["trace_ids"]),
        markers=prompt + np.flatnonzero(is_marker),
        name=trace["id"],
    )


def trace_states(
    subject: "Subject",
    traces: pd.DataFrame,
    layers: list[int],
    markers: list[str],
    token_statistics: bool = False,
) -> Shard:
    """Pool each trace whose prompt fitted the model's context.

    The table `rows` has a row for every trace. Its column `has_<pool>` says which
    traces have a row in that pool's arrays.
    """
    kept = traces.stop != "too_long"
    texts = replayed(traces)
    tokens = [_tokens(subject, row, markers) for row in traces[kept].to_dict("records")]
    pooler = Pooler(pools_of("replay"), tokens)
    names = named_layers(layers)
    tallies = defaultdict[str, TokenStatistics](TokenStatistics)

    def reduce(site: Site, index: int, x: Tensor) -> Tensor:
        if token_statistics:
            tallies[names[site]].add(index, x)
        return pooler.states(index, x)

    states = read(subject, texts, list(names), reduce)
    arrays = pooler.arrays({name: states[site] for site, name in names.items()})

    rows = pd.DataFrame({"id": traces.id, "kept": kept, "markers": 0})
    rows["prompt_tokens"] = traces.prompt_ids.map(len)
    rows["trace_tokens"] = traces.trace_ids.map(len)
    rows.loc[kept, "markers"] = np.array([len(each.markers) for each in tokens], int)
    for name in pooler.positions:
        rows[f"has_{name}"] = False
        rows.loc[kept, f"has_{name}"] = pooler.present(name)
    tables = {"rows": rows}
    if tallies:
        tables["tokens"] = pd.concat(
            tally.table().assign(layer=name) for name, tally in tallies.items()
        )
    return Shard(tables, arrays, {"tokens": sum(len(text.ids) for text in texts)})


class Replay(Pass):
    """Stores every pool of the prompt and trace at each layer."""

    reads_traces = True

    def key(self, model: ConfiguredModel, job: Job) -> dict[str, Any]:
        return {
            "layers": self.layers(model, job),
            "pools": pools_of("replay"),
            "markers": model.config.markers,
            "token_statistics": job == Job("replay", model.config.study.task),
        }

    def arrays(self, model: ConfiguredModel, job: Job) -> int:
        return len(pools_of("replay")) * len(named_layers(self.layers(model, job)))

    def make(self, subject: "Subject", spec: dict[str, Any], batch: Batch) -> Shard:
        tally = spec["token_statistics"] and batch.index == 0
        return trace_states(
            subject, batch.traces, spec["layers"], spec["markers"], tally
        )


PASS = Replay()
