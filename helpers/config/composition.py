"""Composes the files of `params/` with Hydra, and checks the result's types."""

import os
import re
from copy import deepcopy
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
from helpers.redaction import SECRET_NAME, hide
from helpers.settings import Config

GROUPS = ("study", "probe", "serve", "model", "task", "notebook")
# The values of these keys are taken literally.
TEXT_KEYS = ("root", "datasets", "path", "id", "revision", "url", "variant", "program")
_CATALOGS: dict[str, DictConfig] = {}  # by the content of params/
_TREES: dict[str, dict[str, Any]] = {}  # by that, the overrides and the environment


def choices(project: Path, group: str) -> list[str]:
    """The names in a group. A file that starts with `_` is only a base for others."""
    return sorted(p.stem for p in (project / "params" / group).glob("[!_]*.yaml"))


def known(project: Path, group: str, name: str) -> str:
    """The name itself, if its group has a file for it."""
    if name not in (names := choices(project, group)):
        raise unknown(group, name, names)
    return name


def split(overrides: list[str]) -> tuple[dict[str, str], list[str]]:
    """The choice made in each group, and the other overrides as Hydra takes them."""
    chosen = {}
    values = []
    for override in overrides:
        hide(*re.findall(r"://[^:]*:(.*)@", override, re.DOTALL))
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


def _resolved(params: Path, catalog: DictConfig, overrides: list[str]) -> Any:
    """The catalog under the study's file and the overrides, as plain values."""
    with initialize_config_dir(str(params), version_base=None):
        own = compose("config", overrides)
    groups = {group: catalog[group] for group in ("models", "tasks", "declared")}
    return OmegaConf.to_container(OmegaConf.merge(groups, own), resolve=True)


def _catalog(project: Path) -> DictConfig:
    """Every file of the groups `model`, `task` and `notebook`, under its own name."""
    listed = [
        f"+{group}@{group}s.{name}={name}"
        for group in ("model", "task")
        for name in choices(project, group)
    ]
    # Hydra takes no key that starts with a digit, so these get an underscore at first.
    listed += [f"+notebook@declared._{n}={n}" for n in choices(project, "notebook")]
    with initialize_config_dir(str(project / "params"), version_base=None):
        return compose("config", listed)


def composed(project: Path, overrides: list[str]) -> dict[str, Any]:
    """The files of the catalog, then the study's file, then the command line.

    Hydra takes seconds over these, so this keeps what it has composed.
    """
    params = project / "params"
    paths = params.rglob("*.yaml")
    files = digest({str(path.relative_to(params)): file_digest(path) for path in paths})
    key = digest([files, overrides, dict(os.environ)])  # a setting can name a variable
    try:
        if files not in _CATALOGS:
            _CATALOGS[files] = _catalog(project)
        if key not in _TREES:
            _TREES[key] = _resolved(params, _CATALOGS[files], overrides)
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = one_line(error.__cause__ or error)
        raise StudyError(f"Cannot read the settings: {cause}") from None
    tree = deepcopy(_TREES[key])
    declared = {key[1:]: value for key, value in tree.pop("declared").items()}
    tree["notebooks"] = patched(declared, tree.get("notebooks", {}))
    return tree


def patched(base: dict, patch: dict) -> Any:
    """One tree of settings merged into another."""
    if not patch:
        return base
    try:
        return OmegaConf.to_container(OmegaConf.merge(base, patch))
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        raise StudyError(
            f"Cannot apply {', '.join(patch)}: {one_line(error)}"
        ) from None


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
    may_be_secret = re.search(rf"server|serve\.|{SECRET_NAME}", key, re.IGNORECASE)
    given = f" (got {first['input']!r})"
    if may_be_secret or isinstance(first["input"], dict):
        given = ""
    cause = first["msg"].removeprefix("Value error, ")
    return StudyError(f"Bad setting {key}: {cause}{given}.")


def validated(tree: dict[str, Any]) -> Config:
    """The typed settings, or an error that names the first bad one."""
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise _explain(error) from None
