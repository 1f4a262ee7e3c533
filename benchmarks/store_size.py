"""Time and memory to open and plan a store of 10,000 and of 100,000 traces.

Run with `python benchmarks/store_size.py`. The traces are random ids, of 300 tokens.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import peak_memory

from helpers.config import load_config
from helpers.jobs.entries import ModelStore
from helpers.models.model import Model
from helpers.models.replies import Trace, trace_table
from helpers.models.tiny import make_checkpoint
from helpers.passes.base import Job
from helpers.settings import Config, Shape
from helpers.store import Shard, entries
from helpers.study.plan import Plan

SIZES = {"blocks": 4, "hidden": 16, "heads": 1, "kv_heads": 1, "head_size": 16}
SHAPE = Shape(architecture="qwen2", mlp=16, vocab=1024, **SIZES)
SHARD, TOKENS = 250, 300
TRACES = Job("traces", "chains")


def settings(root: Path, count: int) -> Config:
    """Compose a study of one notebook on so many problems."""
    model = [f"model.id={root.parent / 'model'}", "model.shape=null"]
    sizes = [f"study.problems={count}", f"study.shard={SHARD}", "model.layers=null"]
    return load_config([f"root={root}", "notebook=2_training", *model, *sizes])


def fill(config: Config) -> None:
    """Store a made-up trace for each problem."""
    [name] = config.models
    stored = ModelStore(Model(config, name))
    stored.selections["chains"].keep()
    problems = stored.problems(TRACES)
    rng = np.random.default_rng(0)

    def shard(index: int) -> Shard:
        own = problems[index * SHARD : (index + 1) * SHARD]
        ids = rng.integers(1024, size=(len(own), TOKENS))
        traces = [
            Trace(row[:60], row, "end", "none", "So " * TOKENS, "") for row in ids
        ]
        notes = {"tokens": ids.size, "problems": len(own), "hardware": "CPU"}
        return Shard({"rows": trace_table(own, traces)}, notes=notes)

    stored.entry(TRACES).fill(shard)


def open_all(config: Config) -> None:
    """Check every shard against its checksum, and read every trace."""
    for entry in entries(config.store, "traces"):
        entry.check()
        entry.table()


def plan(config: Config) -> str:
    """Do what `study plan` does."""
    return str(Plan(config))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        make_checkpoint(Path(folder, "model"), SHAPE)
        for count in 10_000, 100_000:
            root = Path(folder, str(count))
            fill(config := settings(root, count))
            jobs = {
                "open": partial(open_all, config),
                "plan": partial(plan, config),
                "plan a tenth more": partial(plan, settings(root, count * 11 // 10)),
            }
            for name, job in jobs.items():
                seconds, megabytes = peak_memory(job)
                print(f"{count} traces, {name}: {seconds:.1f} s, {megabytes:.0f} MB")
