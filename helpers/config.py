"""Composes `params/` with Hydra and checks the result."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from helpers.errors import StudyError, one_line, unknown
from helpers.files import digest, file_digest
from helpers.models.checkpoints import was_folder
from helpers.project import find_project
from helpers.settings import Config, Task

GROUPS = ("study", "probe", "serve", "model", "task", "notebook")
# The values of these keys are taken literally.
TEXT_KEYS = ("root", "datasets", "path", "id", "revision", "url", "variant", "program")
SERVED_TIMEOUT = 6 * 3600  # seconds; a request can queue behind many long traces
# nf4 on the CPU needs widths that are multiples of 64.
REHEARSAL_SHAPE = {
    "hidden": 64,
    "heads": 2,
    "kv_heads": 1,
    "head_size": 32,
    "mlp": 64,
    "vocab": 1024,
}
REHEARSAL_SIZES = {
    "problems": 20,
    "task_problems": 12,
    "mechanism_problems": 12,
    "max_new_tokens": 6,
    "shard": 12,
    "few_layers": 2,
}
REHEARSAL_PROBE = {"seeds": 1, "folds": 2, "max_steps": 10}
_COMPOSED: dict[str, DictConfig] = {}  # by the content of params/ and the overrides


def choices(project: Path, group: str) -> list[str]:
    """The names in a group. A file that starts with `_` is only a base for others."""
    return sorted(p.stem for p in (project / "params" / group).glob("[!_]*.yaml"))


def _known(project: Path, group: str, name: str) -> str:
    if name not in (known := choices(project, group)):
        raise unknown(group, name, known)
    return name


def _split(overrides: list[str]) -> tuple[dict[str, str], list[str]]:
    """The choice made in each group, and the other overrides as Hydra takes them."""
    chosen = {}
    values = []
    for override in overrides:
        key, equals, value = override.lstrip("+").partition("=")
        if not equals:
            raise StudyError(f"Override {override!r} is not of the form key=value.")
        literal = key.split(".")[-1] in TEXT_KEYS and value != "null"
        if key in ("models", "tasks", "notebooks"):
            raise StudyError(f"Set {key}.NAME.KEY, or choose with {key[:-1]}=NAME.")
        if key in GROUPS:
            chosen[key] = value
        elif literal and not value.startswith(("'", '"')):
            escaped = value.replace("'", r"\'")
            values.append(f"++{key}='{escaped}'")
        else:
            values.append(f"++{key}={value}")
    return chosen, values


def _composed(params: Path, overrides: list[str]) -> DictConfig:
    """Hydra takes a second over the catalog, so this keeps what it has composed."""
    files = {str(p.relative_to(params)): file_digest(p) for p in params.rglob("*.yaml")}
    if (key := digest([files, overrides])) not in _COMPOSED:
        with initialize_config_dir(str(params), version_base=None):
            _COMPOSED[key] = compose("config", overrides)
    return _COMPOSED[key]


def _compose(project: Path, catalog: list[str], overrides: list[str]) -> dict[str, Any]:
    """The files of the catalog, then the study's file, then the command line."""
    params = project / "params"
    try:
        listed = _composed(params, catalog)
        merged = OmegaConf.merge(
            {group: listed[group] for group in ("models", "tasks", "declared")},
            _composed(params, overrides),
        )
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


def _names(choice: str) -> list[str]:
    """Split a choice such as `a,b` or `[a, b]`."""
    return [name.strip() for name in choice.strip("[]").split(",")]


def _pairings(config: Config, choice: str | None) -> dict[str, list[str]]:
    """Give each notebook's models, after `model=` and `notebook=` have chosen."""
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
    named = {
        "model": [*config.models, *study.precisions],
        "task": [*config.tasks, *_tasks_used(config)],
        "notebook": notebooks,
    }
    for group, names in named.items():
        known = choices(config.project, group)
        for name in names:
            if name not in known:
                raise unknown(group, name, known)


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
    for holder in tree, *tree["tasks"].values():
        for key in {"root", "datasets", "path"} & holder.keys():
            if holder[key] is not None:
                holder[key] = project / Path(holder[key]).expanduser()
    for model in tree["models"].values():
        written = str(model["id"])
        folder = project / Path(written).expanduser()
        store = tree["root"] / "store"
        if folder.is_dir() or was_folder(store, written, folder, model.get("revision")):
            model.update(id=str(folder), written_id=written)


def _serve_models(tree: dict[str, Any], config: Config) -> None:
    """Give the server of `serve=` to each model that can use it."""
    if config.serve is None:
        return
    for model in tree["models"].values():
        if not any(map(model.get, ["server", "rope_base", "finetune"])):
            model["server"] = {
                "url": "",
                "launch": config.serve.name,
                "precision": config.serve.precision,
                "requests": config.serve.requests,
                "timeout": SERVED_TIMEOUT,
            }


def _validated(tree: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise _explain(error) from error


def load_config(overrides: Iterable[str] = ()) -> Config:
    """Compose and check the settings. It is safe to call any number of times.

    Beyond Hydra's own overrides, `model=a,b` runs only those models and `model.key=`
    changes every model that runs. `task=` and `task.key=` set the main task,
    `notebook=` runs one notebook, and `study=a,b` shows several studies in the paper.
    """
    project = find_project()
    overrides = list(overrides)
    if not choices(project, "notebook"):
        raise StudyError(
            f"{project} has no params/notebook/. CHANGELOG.md says how to upgrade it."
        )
    chosen, values = _split(overrides)
    asked = _names(chosen["study"]) if "study" in chosen else []
    studies = [_known(project, "study", name) for name in asked or ["demo"]]
    groups = [f"study={studies[-1]}"]
    if "probe" in chosen:
        groups.append(f"probe={_known(project, 'probe', chosen['probe'])}")
    if "serve" in chosen:
        groups.append(f"+serve={_known(project, 'serve', chosen['serve'])}")
    catalog = [
        f"+{group}@{group}s.{name}={name}"
        for group in ("model", "task")
        for name in choices(project, group)
    ]
    # Hydra takes no key that starts with a digit, so these get an underscore at first.
    catalog += [f"+notebook@declared._{n}={n}" for n in choices(project, "notebook")]
    tree = _compose(project, catalog, [*groups, *values])
    declared = {key[1:]: value for key, value in tree.pop("declared").items()}
    tree["notebooks"] = _patched(declared, tree.get("notebooks", {}))
    model_patch = tree.pop("model", {})
    task_patch = tree.pop("task", {})
    tree["study"]["name"] = studies[-1]
    if "task" in chosen:
        tree["study"]["task"] = chosen["task"]
    tree.update(
        project=project,
        overrides=overrides,
        asked_studies=asked,
        only_notebook=chosen.get("notebook"),
    )
    whole = _validated(tree)
    _check_names(whole)

    # Keep only the models and tasks that this run uses.
    pairings = _pairings(whole, chosen.get("model"))
    tree["study"]["notebooks"] = pairings
    tree["models"] = {
        name: _patched(tree["models"][_known(project, "model", name)], model_patch)
        for models in pairings.values()
        for name in models
    }
    used = [_known(project, "task", name) for name in _tasks_used(_validated(tree))]
    tree["tasks"] = {name: tree["tasks"][name] for name in used}
    main = whole.study.task
    tree["tasks"][main] = _patched(tree["tasks"][main], task_patch)
    _resolve_paths(tree, project)
    _serve_models(tree, whole)
    config = _validated(tree)
    return _rehearsed(config) if config.rehearse else config


def _rehearsed(config: Config) -> Config:
    """Shrink a study to the least that works, and give it a root of its own."""
    root = config.root / "rehearsal"
    models = {}
    for name, model in config.models.items():
        if model.shape is None:
            raise StudyError(f"A rehearsal needs `shape` in params/model/{name}.yaml.")
        shape = model.shape.model_copy(update=REHEARSAL_SHAPE)
        folder = root / "models" / f"{name}-{shape.architecture}-{shape.blocks}"
        stand_in: dict[str, Any] = {
            "id": str(folder),
            "written_id": None,
            "revision": None,
            "server": None,
            "shape": shape,
            "trained": False,
        }
        if model.finetune:
            stand_in["finetune"] = model.finetune.model_copy(update={"problems": 8})
        models[name] = model.model_copy(update=stand_in)
    return config.model_copy(
        update={
            "root": root,
            "models": models,
            "study": config.study.model_copy(update=REHEARSAL_SIZES),
            "probe": config.probe.model_copy(update=REHEARSAL_PROBE),
        }
    )


def load_task(name: str) -> tuple[Task, Path]:
    """One task's settings, and the folder of datasets."""
    config = load_config([f"task={name}"])
    return config.tasks[name], config.datasets
