"""Turns what a notebook declares in `params/notebook/` into jobs."""

from helpers.passes.base import Job
from helpers.settings import Config, Precision, Read


def other_precisions(config: Config, model: str) -> list[Precision]:
    """List the precisions of the quantisation check, besides the model's own."""
    own = config.models[model].precision
    return [p for p in config.study.precisions.get(model, []) if p != own]


def _jobs(config: Config, read: Read, model: str) -> list[Job]:
    tasks = config.study.tasks_named(read.task)
    if not read.other_precisions:
        return [Job(read.kind, task, untrained=read.untrained) for task in tasks]
    return [
        Job(read.kind, task, precision, read.untrained)
        for task in tasks
        for precision in other_precisions(config, model)
    ]


def needs(config: Config, notebook: str, model: str) -> list[Job]:
    """List the jobs behind a notebook, each after the traces that it reads."""
    jobs = []
    for read in config.notebooks[notebook].reads:
        for job in _jobs(config, read, model):
            if job.model_pass.costly and not config.study.passes:
                continue
            if job.traces:
                jobs.append(job.traces)
            jobs.append(job)
    return list(dict.fromkeys(jobs))


def model_jobs(config: Config, model: str) -> list[Job]:
    """List a model's jobs: traces first, and in an order that loads weights least."""
    notebooks = [notebook for notebook, name in config.pairings if name == model]
    jobs = dict.fromkeys(job for n in notebooks for job in needs(config, n, model))
    generating = [job for job in jobs if job.writes_traces]
    if config.stage == "traces":
        return generating
    others = [job for job in jobs if job not in generating]
    others.sort(key=lambda job: (job.untrained, job.precision or ""))
    return generating + others
