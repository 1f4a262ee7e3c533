"""Pooled states of each prompt and its trace, replayed from their stored ids."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from helpers.analysis.tokens import TokenStatistics
from helpers.models.extraction import read, replayed
from helpers.models.hooks import Site, named_layers
from helpers.models.model import Model
from helpers.models.pools import Pooler, Tokens, marker_pool, pools_of
from helpers.models.replies import NO_TRACE, graded
from helpers.models.text import marker_numbers, problem_span
from helpers.passes.base import Batch, Job, Pass
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel


def trace_tokens(tokenizer: Any, trace: dict, markers: list[str]) -> Tokens:
    """Which tokens of a row of traces are the problem, the template and the markers."""
    prompt = len(trace["prompt_ids"])
    own = problem_span(tokenizer, trace["prompt_ids"], trace["problem"])
    special = np.isin(trace["trace_ids"], list(tokenizer.added_tokens_decoder))
    numbers = marker_numbers(tokenizer, trace["trace_ids"], markers)
    return Tokens(
        prompt=prompt,
        trace=len(trace["trace_ids"]),
        template=[
            *range(own.start),
            *range(own.stop, prompt),
            *(prompt + np.flatnonzero(special)),
        ],
        words={
            word: prompt + np.flatnonzero(numbers == k)
            for k, word in enumerate(markers)
        },
        name=trace["id"],
    )


def _rows(traces: pd.DataFrame, pooler: Pooler, markers: list[str]) -> pd.DataFrame:
    kept = ~traces.stop.isin(NO_TRACE)
    rows = traces[["id", "stop", "correct"]].assign(kept=kept)
    rows["prompt_tokens"] = traces.prompt_ids.map(len)
    rows["trace_tokens"] = traces.trace_ids.map(len)
    for name in pooler.pools:
        rows[f"has_{name}"] = False
        rows.loc[kept, f"has_{name}"] = pooler.present(name)
    counted = {"markers": "thinking"}
    counted.update({f"count_{word}": f"sum_{word}" for word in markers})
    for column, name in counted.items():
        rows[column] = 0
        rows.loc[kept, column] = np.array(
            [len(own) for own in pooler.positions[name]], int
        )
    return rows


def trace_states(
    subject: "LoadedModel",
    traces: pd.DataFrame,
    layers: list[int],
    markers: list[str],
    token_statistics: bool = False,
    few_layers: Sequence[int] = (),
    pass_name: str = "replay",
) -> Shard:
    """Pool each trace. `traces` also has each `problem`'s own text.

    The table `rows` has a row for every trace, with why it stopped and whether it is
    `correct`. `has_<pool>` says which traces have a row in that pool's arrays, and
    `count_<word>` how many tokens went into `sum_<word>`.
    """
    texts = replayed(traces)
    written = traces[~traces.stop.isin(NO_TRACE)].to_dict("records")
    tokens = [trace_tokens(subject.tokenizer, trace, markers) for trace in written]
    sums = {f"sum_{word}": marker_pool(word) for word in markers}
    pooler = Pooler(pools_of(pass_name) | sums, tokens, few_layers)
    names = named_layers(layers)
    tallies = defaultdict[str, TokenStatistics](TokenStatistics)

    def reduce(site: Site, index: int, x: Tensor) -> Tensor:
        if token_statistics:
            tallies[names[site]].add(index, x)
        return pooler.states(names[site], index, x)

    states = read(subject, texts, list(names), reduce)
    arrays = pooler.arrays({name: states[site] for site, name in names.items()})
    tables = {"rows": _rows(traces, pooler, markers)}
    if tallies:
        tables["tokens"] = pd.concat(
            tally.table().assign(layer=name) for name, tally in tallies.items()
        )
    return Shard(tables, arrays, {"tokens": sum(len(text.ids) for text in texts)})


class Replay(Pass):
    """Stores every pool of the prompt and trace at each layer."""

    version = 2
    reads_traces = True

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {
            "layers": self.layers(model, job),
            "few_layers": [] if job.untrained or job.precision else model.few_layers,
            "pools": list(pools_of("replay")),
            "markers": list(dict.fromkeys(model.config.markers)),
            "token_statistics": job == Job("replay", model.config.study.task),
        }

    def arrays(self, model: Model, job: Job) -> int:
        key = self.key(model, job)
        rare = sum(each.few_layers for each in pools_of("replay").values())
        everywhere = (len(key["pools"]) - rare) * len(named_layers(key["layers"]))
        return everywhere + (rare + len(key["markers"])) * len(key["few_layers"])

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        traces = batch.traces.assign(
            problem=[problem.prompt for problem in batch.problems],
            correct=graded(batch.traces, batch.problems),
        )
        tally = spec["token_statistics"] and batch.index == 0
        return trace_states(
            subject, traces, spec["layers"], spec["markers"], tally, spec["few_layers"]
        )


PASS = Replay()
