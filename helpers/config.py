"""Composes `params/` with Hydra and checks the result."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from helpers.errors import StudyError, one_line, unknown
from helpers.project import find_project
from helpers.settings import Config, Task

GROUPS = ("study", "probe", "model", "task")
TEXT_KEYS = ("root", "datasets", "path", "id", "revision", "url")  # taken literally


def choices(project: Path, group: str) -> list[str]:
    """The names in a group. A file that starts with `_` is only a base for others."""
    return sorted(p.stem for p in (project / "params" / group).glob("[!_]*.yaml"))


def _known(project: Path, group: str, name: str) -> str:
    if name not in (known := choices(project, group)):
        raise unknown(group, name, known)
    return name


def _split(overrides: list[str]) -> tuple[dict[str, str], list[str]]:
    """The choice made in each group, and the other overrides as Hydra takes them."""
    chosen, values = {"study": "demo"}, []
    for override in overrides:
        key, equals, value = override.lstrip("+").partition("=")
        if not equals:
            raise StudyError(f"Override {override!r} is not of the form key=value.")
        literal = key.split(".")[-1] in TEXT_KEYS and value != "null"
        if key in ("models", "tasks"):
            raise StudyError(f"Set {key}.NAME.KEY, or choose with {key[:-1]}=NAME.")
        if key in GROUPS:
            chosen[key] = value
        elif literal and not value.startswith(("'", '"')):
            escaped = value.replace("'", r"\'")
            values.append(f"++{key}='{escaped}'")
        else:
            values.append(f"++{key}={value}")
    return chosen, values


def _compose(project: Path, catalog: list[str], overrides: list[str]) -> dict[str, Any]:
    """The files of the catalog, then the study's file, then the command line."""
    try:
        with initialize_config_dir(str(project / "params"), version_base=None):
            # Hydra puts added files last, so the study is laid over them again.
            everything = compose("config", [*catalog, *overrides])
            merged = OmegaConf.merge(everything, compose("config", overrides))
        tree: Any = OmegaConf.to_container(merged, resolve=True)
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = one_line(error.__cause__ or error)
        raise StudyError(f"Cannot read the settings: {cause}") from error
    return tree


def _patched(base: dict, patch: dict) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.merge(base, patch))
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        raise StudyError(f"Cannot apply {patch}: {one_line(error)}") from error


def _explain(error: ValidationError) -> StudyError:
    """One line on the first fault. A misspelt key comes before the one it hides."""
    first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = ".".join(str(part) for part in first["loc"] if part != "[key]")
    if first["type"] == "extra_forbidden":
        value = first["input"]
        while isinstance(value, dict) and len(value) == 1:
            [(inner, value)] = value.items()
            key += f".{inner}"
        return StudyError(f"Unknown setting {key}.")
    given = "" if isinstance(first["input"], dict) else f" (got {first['input']!r})"
    cause = first["msg"].removeprefix("Value error, ")
    return StudyError(f"Bad setting {key}: {cause}{given}.")


def load_config(overrides: Iterable[str] = ()) -> Config:
    """The checked settings. Safe to call any number of times.

    Beyond Hydra's own overrides: `model=a,b` runs only those models, `model.key=`
    changes every model that runs, and `task=` and `task.key=` set the main task.
    Relative paths start at the project folder.
    """
    project, overrides = find_project(), list(overrides)
    chosen, values = _split(overrides)
    groups = [
        f"{group}={_known(project, group, chosen[group])}"
        for group in ("study", "probe")
        if group in chosen
    ]
    catalog = [
        f"+{group}@{group}s.{name}={name}"
        for group in ("model", "task")
        for name in choices(project, group)
    ]
    tree = _compose(project, catalog, [*groups, *values])
    for group in "model", "task":
        for name in tree[f"{group}s"]:
            _known(project, group, name)
    tree["study"]["name"] = chosen["study"]
    if "task" in chosen:
        tree["study"]["task"] = chosen["task"]
    model_patch, task_patch = tree.pop("model", {}), tree.pop("task", {})
    tree |= {"project": project, "overrides": overrides}
    try:
        study = Config.model_validate(tree).study
        pairs = _only(study.notebooks, chosen.get("model"))
        models = [_known(project, "model", m) for ms in pairs.values() for m in ms]
        for name in study.precisions:
            _known(project, "model", name)
        tasks = [study.task, study.matched_task, *study.tasks]
        tree["study"]["notebooks"] = pairs
        tree["models"] = {m: _patched(tree["models"][m], model_patch) for m in models}
        tree["tasks"] = {t: tree["tasks"][_known(project, "task", t)] for t in tasks}
        tree["tasks"][study.task] = _patched(tree["tasks"][study.task], task_patch)
        for holder in tree, *tree["tasks"].values():
            for key in {"root", "datasets", "path"} & holder.keys():
                if holder[key] is not None:
                    holder[key] = project / os.path.expanduser(holder[key])  # noqa: PTH111
        for model in tree["models"].values():
            if (folder := project / str(model["id"])).is_dir():
                model["id"] = str(folder)
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise _explain(error) from error
    return _rehearsed(config) if config.rehearse else config


def _only(notebooks: dict[Any, list[str]], choice: str | None) -> dict[str, list[str]]:
    """Keep the chosen models. One new to the study joins each notebook of it."""
    if choice is None:
        return notebooks
    names = [name.strip() for name in choice.strip("[]").split(",")]
    listed = {model for models in notebooks.values() for model in models}
    return {
        notebook: [
            name
            for name in names
            if name in models or (name not in listed and notebook != "7_llama70b")
        ]
        for notebook, models in notebooks.items()
    }


def _rehearsed(config: Config) -> Config:
    """The same pairings at the smallest size that works, under a root of their own."""
    root, models = config.root / "rehearsal", {}
    # nf4 on the CPU needs widths that are multiples of 64.
    tiny = {"hidden": 64, "heads": 2, "kv_heads": 1, "head_size": 32}
    for name, model in config.models.items():
        if model.shape is None:
            raise StudyError(f"A rehearsal needs `shape` in params/model/{name}.yaml.")
        shape = model.shape.model_copy(update=tiny | {"mlp": 64, "vocab": 1024})
        folder = root / "models" / f"{name}-{shape.architecture}-{shape.blocks}"
        models[name] = model.model_copy(
            update={"id": str(folder), "revision": None, "server": None, "shape": shape}
            | {"trained": False}
        )
    sizes = {"problems": 20, "task_problems": 12, "mechanism_problems": 12}
    sizes |= {"max_new_tokens": 6, "shard": 12, "few_layers": 2}
    quick = {"seeds": 1, "folds": 2, "max_steps": 10}
    return config.model_copy(
        update={
            "root": root,
            "models": models,
            "study": config.study.model_copy(update=sizes),
            "probe": config.probe.model_copy(update=quick),
        }
    )


def load_task(name: str) -> tuple[Task, Path]:
    """One task's settings, and the folder of datasets."""
    config = load_config([f"task={name}"])
    return config.tasks[name], config.datasets
