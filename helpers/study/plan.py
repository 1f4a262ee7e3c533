"""What is left of a study and what it will cost, with no weights or network."""

import pandas as pd

from helpers.config import load_config
from helpers.jobs.needs import needs
from helpers.passes.base import Job
from helpers.results.tables import MANIFEST
from helpers.settings import Config
from helpers.study.costs import GB, Planner


def plan_table(planner: Planner) -> pd.DataFrame:
    """Give a row for each notebook and model. A shared job is priced only once."""
    config = planner.config
    priced: set[tuple[str, Job]] = set()
    rows = []
    for notebook, name in config.pairings:
        costs = {job: planner.cost(name, job) for job in needs(config, notebook, name)}
        costs = {job: cost for job, cost in costs.items() if cost.problems}
        own = {job: cost for job, cost in costs.items() if (name, job) not in priced}
        priced.update((name, job) for job in costs)
        gpus = config.models[name].gpus
        hours = {job: cost.seconds * gpus / 3600 for job, cost in own.items()}
        bases = {"measured" if c.measured else "stated" for c in own.values() if c.left}
        rows.append(
            {
                "notebook": notebook,
                "model": name,
                "jobs_done": sum(not cost.left for cost in costs.values()),
                "jobs_left": sum(cost.left > 0 for cost in costs.values()),
                "tables": (config.results / notebook / name / MANIFEST).exists(),
                "memory_gb": max((c.memory for c in costs.values()), default=0) / GB,
                "disk_gb": sum(cost.disk for cost in own.values()) / GB,
                "hours": sum(hours.values()),
                "passes_hours": sum(hours[job] for job in own if job.model_pass.costly),
                "dollars": sum(hours.values()) * config.rate,
                "basis": " and ".join(sorted(bases)),
            }
        )
    return pd.DataFrame(rows)


def _cuts(config: Config) -> list[list[str]]:
    """List the overrides of ever smaller plans, in the order that `params/` sets."""
    order = [(config.passes_cut_order, "")]  # the costly passes, which have no notebook
    for name in config.study.notebooks:
        place = config.notebooks[name].cut_order
        if place and name not in config.study.skip:
            order.append((place, name))
    skipped = list(config.study.skip)
    passes = config.study.passes
    plans = []
    for _, notebook in sorted(order):
        if notebook:
            skipped.append(notebook)
        else:
            passes = False
        plans.append(
            [f"study.skip=[{','.join(skipped)}]", f"study.passes={str(passes).lower()}"]
        )
    return plans


def within_budget(config: Config) -> tuple[Planner, pd.DataFrame, list[str]]:
    """Cut until the budget is met. Return the plan, and the overrides that give it."""
    for cuts in [], *_cuts(config):
        planner = Planner(load_config([*config.overrides, *cuts]))
        table = plan_table(planner)
        if config.budget is None or table.empty or table.dollars.sum() <= config.budget:
            break
    return planner, table, cuts


def report(config: Config) -> str:
    """What `study plan` prints."""
    planner, table, cuts = within_budget(config)
    if table.empty:
        return "Nothing to run."
    names, costs = list(dict.fromkeys(table.model)), config.costs
    checkpoints = {
        config.models[name].id: planner.checkpoint_bytes(name) for name in names
    }
    lines = [
        table.to_string(index=False, float_format="{:.2f}".format),
        "",
        f"Left: {table.hours.sum():.1f} hours of {costs.hardware}, "
        f"${table.dollars.sum():,.0f} at ${config.rate:g} an hour, and "
        f"{table.disk_gb.sum():.1f} GB of store.",
        f"Of that, lens, patching and attribution take {table.passes_hours.sum():.1f} "
        "hours; study.passes=false drops them.",
        f"The checkpoints take {sum(checkpoints.values()) / GB:.0f} GB more. "
        "Downloading, loading and fitting probes are not priced.",
        f"Stated figures assume {costs.teraflops:g} TFLOP/s, "
        f"{costs.block_milliseconds:g} ms "
        f"a block for each decoding step, and traces of {costs.reasoning_tokens} "
        f"tokens with reasoning or {costs.answer_tokens} without.",
    ]
    for name, memory in table.groupby("model").memory_gb.max().items():
        if memory > (have := costs.memory_gb * config.models[str(name)].gpus):
            lines.append(f"{name} needs {memory:.0f} GB and has {have:.0f}.")
    if cuts:
        quoted = " ".join(f"'{cut}'" for cut in cuts)
        lines.append(f"Cut for the budget. To run this plan, add: {quoted}")
    if config.budget is not None and table.dollars.sum() > config.budget:
        lines.append(f"With every cut made, this is still over ${config.budget:,.0f}.")
    return "\n".join(lines)
