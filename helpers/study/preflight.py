"""Checks that cost seconds, made before any weights load."""

import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from helpers.errors import StudyError
from helpers.jobs.bank import Bank
from helpers.jobs.making import Maker
from helpers.jobs.needs import model_jobs, needs
from helpers.jobs.progress import say
from helpers.jobs.stored import Stored
from helpers.models.launcher import program
from helpers.probes.geometries import geometry
from helpers.probes.targets import groups_needed
from helpers.settings import Config
from helpers.study.costs import GB, Planner
from helpers.tasks.problem import groups_of
from helpers.tasks.selection import Selections


def check_problems(config: Config) -> Selections:
    """Read every task that will be used, and see that the main ones can be probed."""
    probe = config.probe
    for name in probe.geometries:
        if len(geometry(name).factors) > probe.dim:
            raise StudyError(f"{name} does not fit in probe.dim={probe.dim}.")
    selections = Selections(config)
    needed = groups_needed(probe.folds)
    for job in [job for pairing in config.pairings for job in needs(config, *pairing)]:
        selection = selections[job.task]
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
    for task, selection in selections.items():
        selection.keep(config, task)
        for why, count in selection.entry.spec["skipped"].items():
            say(f"{task} leaves out {count}: {why}.")
        if blank := selection.entry.spec.get("without_depth"):
            say(f"The depth probe leaves out {blank} of {task}: the depth is blank.")
    return selections


def check_model(stored: Stored) -> bool:
    """Check access, layers and the tokenizer, and say if the model has work left."""
    model = stored.model
    settings = model.settings
    if model.config.rehearse and not Path(settings.id).exists():
        from helpers.models.tiny import make_checkpoint

        assert settings.shape is not None
        make_checkpoint(Path(settings.id), settings.shape, settings.reasoning)
    jobs = [job for job in model_jobs(model.config, model.name) if stored.problems(job)]
    for job in jobs:  # traces come first, so damage there is found before it is read
        stored.check(job)
        if (entry := stored.entry(job)) is not None:
            entry.check()
            if model.config.stage == "traces":
                Bank(model.config.store, entry.spec).reopen_refused(entry)
    if model.config.stage == "notebooks" or not any(map(stored.share_left, jobs)):
        return False
    if settings.server and settings.server.launch:
        generating = [job for job in jobs if job.writes_traces]
        if any(map(stored.share_unpaid, generating)):
            program(model.config)
    base = replace(jobs[0], untrained=True)  # which needs no fine-tuning first
    _ = Maker(stored).subject(base).tokenizer
    return True


def check_disk(config: Config, names: list[str]) -> None:
    """See that there is room for the states and the downloads of these models."""
    planner = Planner(config)
    jobs = [(name, job) for name in names for job in model_jobs(config, name)]
    stored = sum(planner.cost(*job).disk for job in jobs)
    stored += sum(planner.finetuning(name).disk for name in names)
    wanted = [
        ("the store", config.store, stored),
        ("the checkpoints", Path(HF_HUB_CACHE), planner.download_bytes(names)),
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
                f"{free[disk] / GB:.1f} GB free. Make room, or run fewer models with "
                "model=."
            )
