"""Checks that cost seconds, made before any weights load."""

import shutil
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from helpers.errors import StudyError
from helpers.jobs import Job, model_jobs, needs
from helpers.plan import GB, Planner
from helpers.probes.geometries import geometry
from helpers.probes.targets import groups_needed
from helpers.selection import Selection, select
from helpers.settings import Config
from helpers.tasks.problem import groups_of
from helpers.work import Work


def check_problems(config: Config) -> dict[str, Selection]:
    """Read every task that will be used, and see that the main ones can be probed."""
    probe, study = config.probe, config.study
    for name in probe.geometries:
        if len(geometry(name).factors) > probe.dim:
            raise StudyError(f"{name} does not fit in probe.dim={probe.dim}.")
    jobs = [job for pairing in config.pairings for job in needs(config, *pairing)]
    selections = {
        task: select(config, task) for task in dict.fromkeys(j.task for j in jobs)
    }
    needed = groups_needed(probe.folds)
    for job in jobs:
        problems = selections[job.task].depth
        if job.task not in (study.task, study.matched_task):
            continue
        if not problems:
            raise StudyError(
                f"The depth probe needs depths that vary; {job.task} has none."
            )
        if job.kind == "attribution":
            problems = problems[: study.mechanism_problems]
        if job.kind == "patching":
            twins = config.tasks[job.task]
            if (twins.reader, twins.form) != ("chains", "matched"):
                raise StudyError("Patching needs matched chains as study.matched_task.")
            problems = problems[len(problems) // 2 :]
        if (groups := len(set(groups_of(problems)))) < needed:
            raise StudyError(
                f"Too few groups for the {job}: {probe.folds} folds need {needed}, "
                f"and there are {groups}. Repeated prompts count as one."
            )
    for task, selection in selections.items():
        selection.keep(config, task)
        if blank := selection.entry.spec.get("without_depth"):
            print(f"The depth probe leaves out {blank} of {task}: the depth is blank.")
    return selections


def check_model(work: Work) -> bool:
    """Check access, layers and the tokenizer, and say if the model has work left."""
    config, model = work.config, work.model
    if config.rehearse and not Path(model.id).exists():
        from helpers.models.tiny import make_checkpoint

        assert model.shape is not None
        make_checkpoint(Path(model.id), model.shape, model.reasoning)
    jobs = [job for job in model_jobs(config, work.name) if work.problems(job)]
    for job in jobs:  # traces come first, so damage there is found before it is read
        if (entry := work.entry(job)) is not None:
            entry.check()
    if config.stage == "notebooks" or not any(map(work.share_left, jobs)):
        return False
    _ = work.subject(Job("traces", config.study.task)).tokenizer
    return True


def _require(folder: Path, size: float, what: str) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if size > (free := shutil.disk_usage(existing).free):
        raise StudyError(
            f"{what} will take {size / GB:.1f} GB in {folder}, which has "
            f"{free / GB:.1f} GB free. Make room, or run fewer models with model=."
        )


def check_disk(config: Config, names: list[str]) -> None:
    """Room for the states and the downloads of these models."""
    planner, downloads, cache = Planner(config), {}, Path(HF_HUB_CACHE)
    costs = [
        planner.cost(name, job) for name in names for job in model_jobs(config, name)
    ]
    _require(config.store, sum(cost.disk for cost in costs), "The states")
    for name in names:
        if not Path(id := config.models[name].id).is_dir():
            blobs = (cache / f"models--{id.replace('/', '--')}").glob("blobs/*")
            have = sum(blob.stat().st_size for blob in blobs)
            downloads[id] = max(0, planner.download(name) - have)
    _require(cache, sum(downloads.values()), "The checkpoints")
