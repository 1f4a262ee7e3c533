"""`study status`: what is running, done and left, and whether the traces are sound."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from helpers.config import load_config
from helpers.files import Damaged, read_record, write_record
from helpers.jobs.needs import model_jobs
from helpers.jobs.progress import active, log_path
from helpers.models.replies import NO_TRACE, health
from helpers.results.provenance import without_addresses
from helpers.results.tables import MANIFEST
from helpers.results.variants import with_variant
from helpers.settings import Config
from helpers.study.costs import Planner
from helpers.tasks.problem import Problem

MOST_GRADED = 2000  # traces of one task, which keeps a summary quick


def remember(config: Config) -> None:
    """Keep a run's overrides, so that another terminal need not repeat them."""
    kept = [o for o in config.overrides if not o.startswith(("root=", "stage="))]
    write_record(
        config.runs / "last.json", {"overrides": [*map(without_addresses, kept)]}
    )


def last_overrides(config: Config) -> list[str]:
    """Give the overrides of the latest run under this root."""
    with suppress(FileNotFoundError, Damaged):
        return read_record(config.runs / "last.json")["overrides"]
    return []


def asked_or_last(overrides: list[str]) -> Config:
    """Compose the study that is asked for, or else that of the latest run."""
    config = load_config(overrides)
    if not config.asked_studies and (last := last_overrides(config)):
        config = load_config([*last, *overrides])
    return with_variant(config)[0]


def written(
    planner: Planner, name: str
) -> Iterator[tuple[str, pd.DataFrame, list[Problem]]]:
    """Give each task that a model has traces of, with those traces and its problems."""
    for job in model_jobs(planner.config, name):
        stored = planner.stored(name, job.task) if job.writes_traces else None
        if stored and len(traces := stored.written(job.task)):
            yield job.task, traces, stored.problems(job)


def health_table(planner: Planner, names: list[str]) -> pd.DataFrame:
    """Give the health of each model's traces so far, on each task."""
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


def _running(config: Config) -> list[str]:
    lines = []
    for state in active(config):
        line = f"Running {state['study']}, {state['who']}: {state['doing']}"
        if state["of"]:
            line += f", {state['done']} of {state['of']} done"
        if state["rate"]:
            line += f", {state['rate']:,.1f} tokens a second"
        lines.append(line)
    return lines or ["Nothing is running."]


def _done_and_left(planner: Planner, name: str) -> dict[str, object]:
    config = planner.config
    jobs = [job for job in model_jobs(config, name) if planner.has_problems(job)]
    left = sum(planner.left(name, job)[0] > 0 for job in jobs)
    folders = [
        config.results / n / name for n, model in config.pairings if model == name
    ]
    finished = sum((folder / MANIFEST).exists() for folder in folders)
    rates = [
        planner.measured.token_seconds(planner.model(name), job)
        for job in jobs
        if job.writes_traces and planner.stored(name, job.task)
    ]
    return {
        "model": name,
        "passes done": len(jobs) - left,
        "passes left": left,
        "notebooks done": finished,
        "notebooks left": len(folders) - finished,
        "tokens a second": f"{1 / rates[0]:,.1f}" if rates and rates[0] else "-",
    }


def status(config: Config) -> str:
    """Give what `study status` prints."""
    planner = Planner(config)
    names = list(dict.fromkeys(model for _, model in config.pairings))
    lines = [*_running(config), "", f"The study {config.name}:"]
    counts = pd.DataFrame([_done_and_left(planner, name) for name in names])
    lines += [counts.to_string(index=False) if names else "It has nothing to run.", ""]
    traces = health_table(planner, names)
    lines.append(traces.to_string(index=False) if len(traces) else "No traces yet.")
    if log_path(config).exists():
        lines += ["", f"The log is {log_path(config)}"]
    return "\n".join(lines)
