"""Checks that cost seconds, made before any weights load."""

import shutil
from collections import defaultdict
from pathlib import Path

from helpers.environment import GB
from helpers.errors import StudyError
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import model_jobs, sample_of, selections_of
from helpers.models import downloads
from helpers.models.runtime import Runtime
from helpers.probes.geometries import geometry
from helpers.probes.targets import groups_needed
from helpers.progress import say
from helpers.settings import Config
from helpers.study.costs import Planner
from helpers.tasks.problem import groups_of
from helpers.tasks.selection import Selections


def check_problems(config: Config) -> Selections:
    """Read every task that will be used, and see that the main ones can be probed."""
    probe = config.probe
    for name in probe.geometries:
        if len(geometry(name).factors) > probe.dim:
            raise StudyError(f"{name} does not fit in probe.dim={probe.dim}.")
    selections = selections_of(config)
    needed = groups_needed(probe.folds)
    jobs = dict.fromkeys(j for name in config.models for j in model_jobs(config, name))
    for job in jobs:
        selection = sample_of(job, selections)[job.task]
        if job.task not in config.study.main_tasks or job.model_pass.reads_graphs:
            continue
        if not selection.depth:
            raise StudyError(
                f"The depth probe needs depths that vary; {job.task} has none."
            )
        probed = job.model_pass.probed(selection, config.study)
        if (groups := len(set(groups_of(probed)))) < needed:
            raise StudyError(
                f"Too few groups for the {job}: {probe.folds} folds need {needed}, "
                f"and there are {groups}. Repeated prompts count as one."
            )
    for job in jobs:
        sample_of(job, selections).keep(job.task)
    for task in dict.fromkeys(job.task for job in jobs):
        selection = selections.keep(task)
        for why, count in selection.entry.spec["skipped"].items():
            say(f"{task} leaves out {count}: {why}.")
        if blank := selection.entry.spec.get("without_depth"):
            say(f"The depth probe leaves out {blank} of {task}: the depth is blank.")
    return selections


def check_model(stored: ModelStore) -> bool:
    """Check access, layers and the tokenizer, and say if the model has work left."""
    model = stored.model
    settings = model.settings
    if model.config.rehearse and not Path(settings.id).exists():
        from helpers.models.tiny import make_checkpoint

        assert settings.shape is not None
        make_checkpoint(Path(settings.id), settings.shape, settings.reasoning)
    jobs = [job for job in model_jobs(model.config, model.name) if stored.problems(job)]
    for job in jobs:  # each comes after its source, whose damage is then found first
        stored.check(job)
        if work := stored.work(job):
            job.model_pass.review(model, work)
    left = [job for job in jobs if stored.share_left(job)]
    if not (left and model.config.part.computes):
        return False

    runtime = Runtime(model)
    base = runtime.base()
    _ = base.tokenizer
    # Under Slurm the passes run on other machines, which make these checks themselves.
    runs_here = model.config.machine.launcher == "local"
    for job in left:
        job.model_pass.check_tokenizer(model, base)
        if runs_here and stored.share_to_compute(job):
            server = job.model_pass.server(model)
            if server is None:
                runtime.check_network(job.precision)
            elif server.launch:
                runtime.check_server()
    return True


def check_disk(config: Config, names: list[str]) -> None:
    """See that there is room for the states and the downloads of these models."""
    planner = Planner(config)
    jobs = [(name, job) for name in names for job in model_jobs(config, name)]
    stored = sum(planner.cost(*job).disk for job in jobs)
    stored += sum(planner.finetuning(name).disk for name in names)
    wanted = [
        ("the store", config.store, stored),
        ("the checkpoints", downloads.cache(), planner.checkpoint_disk(names)),
    ]
    by_disk = defaultdict(list)
    free = {}
    for what, folder, size in wanted:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        disk = existing.stat().st_dev
        by_disk[disk].append((f"{size / GB:.1f} GB for {what} in {folder}", size))
        free[disk] = shutil.disk_usage(existing).free
    for disk, parts in by_disk.items():
        if sum(size for _, size in parts) > free[disk]:
            raise StudyError(
                f"This needs {' and '.join(text for text, _ in parts)}, on a disk with "
                f"{free[disk] / GB:.1f} GB free. Make room, run fewer models with "
                "model=, or add machine.drop_weights=true."
            )
