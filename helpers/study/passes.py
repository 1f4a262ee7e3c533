"""One worker's task: all the jobs that one model lacks, with a progress bar."""

from collections.abc import Iterator
from functools import partial

from tqdm import tqdm

from helpers.config import load_config
from helpers.errors import StudyError, one_line
from helpers.files import CannotWrite
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import model_jobs, selections_of
from helpers.jobs.runner import PassRunner
from helpers.models.checkpoints import pin
from helpers.models.launcher import CannotServe
from helpers.models.runtime import CannotLoad
from helpers.passes.base import Job
from helpers.redaction import redacted
from helpers.study.costs import Planner
from helpers.study.heartbeat import reporting

BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


def _advance(bar: tqdm, seconds: float, share: float) -> None:
    bar.update(seconds * share)


def _cause(error: Exception) -> str:
    ours = isinstance(error, StudyError | OSError)
    return (
        redacted(str(error)) if ours else f"{type(error).__name__}: {one_line(error)}"
    )


def _jobs(planner: Planner, runner: PassRunner, line: int) -> Iterator[str]:
    """Make each job, and yield each failure. What cannot work after it is skipped."""
    name = runner.model.name
    costs = {job: planner.cost(name, job) for job in model_jobs(planner.config, name)}
    training = planner.finetuning(name).seconds
    total = training + sum(cost.seconds for cost in costs.values())
    failed: set[Job] = set()
    unloadable: set[str | None] = set()  # precisions, with None for the model's own
    title = f"{name} (planned: {tqdm.format_interval(total)})"
    # A little slack keeps rounding from carrying the bar past its end.
    with tqdm(
        None, title, total * 1.001, bar_format=BAR, position=line, smoothing=0
    ) as bar:
        if training:
            bar.set_postfix_str("fine-tuning")
            runner.runtime.progress.on_share = partial(_advance, bar, training)
            runner.runtime.train()
        for job, cost in costs.items():
            is_doomed = job.precision in unloadable or {job, job.traces} & failed
            if is_doomed or not cost.left:
                continue
            bar.set_postfix_str(str(job))
            runner.runtime.progress.on_share = partial(_advance, bar, cost.seconds)
            try:
                runner.ensure(job)
            except CannotWrite:
                raise
            except Exception as error:  # whatever it is, the other jobs go on
                failed.add(job)
                if isinstance(error, CannotLoad):
                    unloadable.add(job.precision)
                if isinstance(error, CannotServe):
                    failed.update(each for each in costs if each.kind == job.kind)
                yield f"{job}: {_cause(error)}"


def passes(overrides: list[str], name: str, line: int = 0) -> str | None:
    """Make all that one model lacks. Returns the causes of what failed."""
    try:
        config = load_config(overrides)
        pin(config.store, config.models[name])
        planner = Planner(config, selections_of(config))
        with reporting(config.layout, name) as progress:
            runner = PassRunner(
                ModelStore(planner.model(name), planner.selections), progress
            )
            try:
                return " ".join(_jobs(planner, runner, line)) or None
            finally:
                runner.runtime.stop_server()
    except Exception as error:  # whatever it is, the other models go on
        return _cause(error)
