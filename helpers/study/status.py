"""`study status`: what is running, done and left, and whether the traces are sound."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from helpers.config import load_config
from helpers.config.overrides import key_of, without_secrets
from helpers.files import Damaged, read_record, write_record
from helpers.jobs.needs import model_jobs
from helpers.layout import Layout
from helpers.models.replies import NO_TRACE, health
from helpers.passes.base import Job
from helpers.passes.traces import PASS as TRACES
from helpers.results.currency import Currency
from helpers.results.variants import with_variant
from helpers.settings import Config
from helpers.study.costs import Planner
from helpers.study.heartbeat import active
from helpers.tasks.problem import Problem

MOST_GRADED = 2000  # traces of one task, which keeps a summary quick


def remember(config: Config) -> None:
    """Keep a run's overrides, so that another terminal need not repeat them."""
    kept = [o for o in config.overrides if key_of(o) not in ("root", "stage")]
    write_record(config.layout.last_run, {"overrides": without_secrets(kept)})


def last_overrides(layout: Layout) -> list[str]:
    """The overrides of the latest run under a root."""
    with suppress(FileNotFoundError, Damaged):
        return read_record(layout.last_run)["overrides"]
    return []


def asked_or_last(overrides: list[str]) -> Config:
    """Compose the study that is asked for, or else that of the latest run."""
    config = load_config(overrides)
    if not config.asked_studies and (last := last_overrides(config.layout)):
        config = load_config([*last, *overrides])
    return with_variant(config)[0]


def _trace_jobs(planner: Planner, name: str) -> list[Job]:
    """A model's jobs of traces, as far as the store could hold any of them."""
    jobs = [job for job in model_jobs(planner.config, name) if job.model_pass is TRACES]
    return [j for j in jobs if planner.stored(name, j) and planner.has_problems(j)]


def written(
    planner: Planner, name: str
) -> Iterator[tuple[str, pd.DataFrame, list[Problem]]]:
    """Each task that a model has traces of, with those traces and its problems."""
    for job in _trace_jobs(planner, name):
        stored = planner.stored(name, job)
        work = stored.work(job) if stored else None
        if work and len(traces := TRACES.so_far(work)):
            yield job.task, traces, work.problems


def health_table(planner: Planner, names: list[str]) -> pd.DataFrame:
    """The health of each model's traces so far, on each task."""
    rows = [
        {
            "model": name,
            "task": task,
            "traces": f"{(~traces.stop.isin(NO_TRACE)).sum()} of {len(problems)}",
            **health(traces.head(MOST_GRADED), problems, planner.config.markers),
        }
        for name in names
        for task, traces, problems in written(planner, name)
    ]
    return pd.DataFrame(rows)


def _running(layout: Layout) -> list[str]:
    lines = []
    for state in active(layout):
        line = f"Running {state['study']}, {state['who']}: {state['doing']}"
        if state["of"]:
            line += f", {state['done']} of {state['of']} done"
        if state["rate"]:
            line += f", {state['rate']:,.1f} tokens a second"
        lines.append(line)
    return lines or ["Nothing is running."]


def _done_and_left(
    planner: Planner, currency: Currency, name: str
) -> dict[str, object]:
    config = planner.config
    jobs = [job for job in model_jobs(config, name) if planner.has_problems(job)]
    left = sum(planner.left(name, job)[0] > 0 for job in jobs)
    notebooks = [notebook for notebook, model in config.pairings if model == name]
    finished = [currency.state(n, name) for n in notebooks].count("current")
    model = planner.model(name)
    rates = [
        planner.measured.token_seconds(model, j) for j in _trace_jobs(planner, name)
    ]
    return {
        "model": name,
        "passes done": len(jobs) - left,
        "passes left": left,
        "notebooks done": finished,
        "notebooks left": len(notebooks) - finished,
        "tokens a second": f"{1 / rates[0]:,.1f}" if rates and rates[0] else "-",
    }


def status(config: Config) -> str:
    """What `study status` prints."""
    planner = Planner(config)
    currency = Currency(config)
    names = list(dict.fromkeys(model for _, model in config.pairings))
    lines = [*_running(config.layout), "", f"The study {config.layout.name}:"]
    counts = pd.DataFrame([_done_and_left(planner, currency, name) for name in names])
    lines += [counts.to_string(index=False) if names else "It has nothing to run.", ""]
    traces = health_table(planner, names)
    lines.append(traces.to_string(index=False) if len(traces) else "No traces yet.")
    if config.layout.log.exists():
        lines += ["", f"The log is {config.layout.log}"]
    return "\n".join(lines)
