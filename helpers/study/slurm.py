"""Runs each model's passes as one Slurm job."""

from functools import partial

import submitit
from tqdm import tqdm

from helpers.errors import one_line
from helpers.settings import Config
from helpers.study.passes import passes
from helpers.study.stopping import ON_STOP


class _Resumed(submitit.helpers.Checkpointable):
    """Queued again on preemption or time-out. It goes on from the store."""

    def __call__(self, overrides: list[str], name: str) -> str | None:
        return passes(overrides, name)


def run_on_slurm(config: Config, names: list[str]) -> dict[str, str | None]:
    """Submit a job for each model, wait for all, and return what each reported."""
    jobs = {}
    causes: dict[str, str | None] = {}
    for name in names:
        try:
            executor = submitit.AutoExecutor(config.layout.runs / "slurm", "slurm")
            gpus = {"name": name, "gpus_per_node": config.models[name].gpus}
            executor.update_parameters(**gpus | config.machine.slurm)
            jobs[name] = executor.submit(_Resumed(), config.overrides, name)
            ON_STOP.append(partial(jobs[name].cancel, check=False))
        except (RuntimeError, NameError, AssertionError) as error:
            causes[name] = f"Slurm did not take the job: {one_line(error)}"
    for name, job in tqdm(jobs.items(), "Slurm jobs"):
        try:
            causes[name] = job.result()
        except RuntimeError:
            causes[name] = (
                f"Slurm job {job.job_id} did not finish. See {job.paths.stderr}."
            )
    return causes
