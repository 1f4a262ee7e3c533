"""The settings of a run: the files of `params/`, the overrides, and what they pick."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from helpers.config.arguments import token_arguments
from helpers.config.composition import (
    choices,
    composed,
    known,
    patched,
    split,
    validated,
)
from helpers.config.rehearsal import rehearsed
from helpers.errors import unknown
from helpers.models.architectures import architecture
from helpers.models.checkpoints import was_folder
from helpers.project import find_project
from helpers.settings import Config, Task

SERVED_TIMEOUT = 600  # seconds without a token, after which a server has hung


def _names(choice: str) -> list[str]:
    """Split a choice such as `a,b` or `[a, b]`."""
    return [name.strip() for name in choice.strip("[]").split(",")]


def _pairings(config: Config, choice: str | None) -> dict[str, list[str]]:
    """Each notebook's models, after `model=` and `notebook=` have chosen."""
    planned = config.study.notebooks
    in_study = list(dict.fromkeys(m for models in planned.values() for m in models))
    if name := config.only_notebook:
        if name not in planned and not config.notebooks[name].gathers:
            return {name: _names(choice) if choice else in_study}
        planned = {name: planned[name]} if name in planned else {}
    if choice is None:
        return planned
    chosen = {}
    for notebook, models in planned.items():
        takes_new = not config.notebooks[notebook].listed_models_only
        chosen[notebook] = [
            model
            for model in _names(choice)
            if model in models or (takes_new and model not in in_study)
        ]
    return chosen


def _check_names(config: Config) -> None:
    """Stop at a model, task or notebook that has no file in `params/`."""
    study = config.study
    notebooks = [*config.notebooks, *study.notebooks, *study.skip]
    notebooks += [claim.notebook for claim in config.verdicts.values()]
    if config.only_notebook:
        notebooks.append(config.only_notebook)
    traced = study.traces if isinstance(study.traces, dict) else {}
    named = {
        "model": [*config.models, *study.precisions],
        "task": [*config.tasks, *_tasks_used(config), *traced],
        "notebook": notebooks,
    }
    for group, names in named.items():
        files = choices(config.project, group)
        for name in names:
            if name not in files:
                raise unknown(group, name, files)
    for name, model in config.models.items():
        if model.shape:
            architecture(model.shape.architecture, f"The shape of {name}")


def _tasks_used(config: Config) -> list[str]:
    study = config.study
    tasks = [*study.main_tasks, *study.tasks_named("others")]
    planned = {model for models in study.notebooks.values() for model in models}
    for name, model in config.models.items():
        if model.finetune and name in planned:
            tasks.append(model.finetune.task)
    for notebook in config.notebooks.values():
        for read in notebook.reads:
            tasks += study.tasks_named(read.task)
    return tasks


def _resolve_paths(tree: dict[str, Any], project: Path) -> None:
    """Start every relative path at the project folder."""
    for key in "root", "datasets":
        tree[key] = project / Path(tree[key]).expanduser()
    for task in tree["tasks"].values():
        if task.get("path") is not None:
            task["path_names"] = [os.path.normpath(task["path"])]
            task["path"] = project / Path(task["path"]).expanduser()
            if task["path"].is_relative_to(project):
                task["path_names"].append(os.path.relpath(task["path"], project))
    for model in tree["models"].values():
        written = str(model["id"])
        folder = project / Path(written).expanduser()
        store = tree["root"] / "store"
        if folder.is_dir() or was_folder(store, written, folder, model.get("revision")):
            model.update(id=str(folder), written_id=written)


def _serve_models(tree: dict[str, Any], config: Config) -> None:
    """Hand the server of `serve=` to each model that can use it."""
    if config.serve is None:
        return
    for model in tree["models"].values():
        if not any(map(model.get, ["server", "rope_base", "finetune"])):
            model["server"] = {
                "url": "",
                "launch": config.serve.name,
                "precision": config.serve.precision,
                "requests": config.serve.requests,
                "arguments": token_arguments(config.serve.arguments),
                "logprobs": config.serve.logprobs,
                "timeout": SERVED_TIMEOUT,
            }


def load_config(overrides: Iterable[str] = ()) -> Config:
    """Compose and check the settings. It is safe to call any number of times.

    Beyond Hydra's own overrides, `model=a,b` runs only those models and `model.key=`
    changes every model that runs. `task=` and `task.key=` set the main task,
    `notebook=` runs one notebook, and `study=a,b` shows several studies in the paper.
    """
    project = find_project()
    overrides = list(overrides)
    chosen, values = split(overrides)
    asked = _names(chosen["study"]) if "study" in chosen else []
    studies = [known(project, "study", name) for name in asked or ["demo"]]
    groups = [f"study={studies[-1]}"]
    if "probe" in chosen:
        groups.append(f"probe={known(project, 'probe', chosen['probe'])}")
    if "serve" in chosen:
        groups.append(f"+serve={known(project, 'serve', chosen['serve'])}")
    tree = composed(project, [*groups, *values])
    model_patch = tree.pop("model", {})
    task_patch = tree.pop("task", {})
    tree["study"]["name"] = studies[-1]
    if "task" in chosen:
        tree["study"]["task"] = chosen["task"]
    if task_patch or tree["study"].get("task", "chains") != "chains":
        tree["study"]["workshop_task"] = None  # a user's own main task gets every probe
    tree.update(
        project=project,
        overrides=overrides,
        asked_studies=asked,
        only_notebook=chosen.get("notebook"),
    )
    whole = validated(tree)
    _check_names(whole)

    # Keep only the models and tasks that this run uses.
    pairings = _pairings(whole, chosen.get("model"))
    tree["study"]["notebooks"] = pairings
    tree["models"] = {
        name: patched(tree["models"][known(project, "model", name)], model_patch)
        for models in pairings.values()
        for name in models
    }
    used = [known(project, "task", name) for name in _tasks_used(validated(tree))]
    tree["tasks"] = {name: tree["tasks"][name] for name in used}
    main = whole.study.task
    tree["tasks"][main] = patched(tree["tasks"][main], task_patch)
    _resolve_paths(tree, project)
    _serve_models(tree, whole)
    config = validated(tree)
    return rehearsed(config) if config.rehearse else config


def load_task(name: str) -> tuple[Task, Path]:
    """One task's settings, and the folder of datasets."""
    config = load_config([f"task={name}"])
    return config.tasks[name], config.datasets
