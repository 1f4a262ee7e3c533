"""The one table of what each setting can change."""

import json
import os
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from helpers.config.arguments import public_arguments, token_arguments
from helpers.redaction import redacted, without_address


class Effect(Enum):
    """What a setting changes.

    Attributes:
        LOCAL: Where, when and on what machine to work. It is never recorded.
        CHOICE: What runs, what it costs or what is shown. It changes no table.
        EXTENT: Which rows a table has, or how the store is laid out. Results that
            differ only in this can be compared.
        VALUES: The numbers in a table.
    """

    LOCAL = 1
    CHOICE = 2
    EXTENT = 3
    VALUES = 4


# A setting that no pattern matches changes values.
PATTERNS = {
    Effect.LOCAL: [
        *("root", "datasets", "stage", "model", "notebook", "variant", "regenerate"),
        *("machine", "machine.*", "submission*", "serve.program"),
        # The arguments are recorded all the same if some of them change tokens.
        *("serve.arguments*", "serve.environment*"),
    ],
    Effect.CHOICE: [
        *("study", "study.skip", "study.activations", "study.notebooks*"),
        *("study.fallback", "rehearse", "rate", "budget", "costs.*"),
        *("published", "beside", "lead_model", "*.credit"),
        *("*.server.requests", "*.server.retries", "*.server.timeout"),
        *("*.server.url", "*.server.logprobs"),
    ],
    Effect.EXTENT: ["study.name", "study.shard", "study.tasks", "study.replications"],
}
ARGUMENTS = "serve.arguments"
# These are free text for another program, which can hold any secret. None is saved.
PRIVATE = ("serve.environment", "machine.slurm")


def effect(key: str) -> Effect:
    """What the setting with this dotted name can change."""
    for kind, patterns in PATTERNS.items():
        if any(fnmatchcase(key, pattern) for pattern in patterns):
            return kind
    return Effect.VALUES


def key_of(override: str) -> str:
    """The dotted name of the setting that an override sets."""
    return override.lstrip("+").partition("=")[0]


def is_path(override: str) -> bool:
    """Whether an override can name a task's file or a model's folder."""
    return key_of(override).endswith((".path", ".id"))


def _public_path(project: Path, written: str) -> str:
    """A path from the project folder, or its last part if it lies outside."""
    path = Path(os.path.normpath(project / Path(written).expanduser()))
    if path.is_relative_to(project):
        return path.relative_to(project).as_posix()
    return path.name


def _arguments(override: str) -> list[str]:
    """The list that an override of `serve.arguments` gives."""
    value = OverridesParser.create().parse_override(override).value()
    return list(map(str, value)) if isinstance(value, list) else []


def _changes_tokens(override: str) -> bool:
    """Whether an override gives a server arguments that are part of the traces' key."""
    return key_of(override) == ARGUMENTS and bool(token_arguments(_arguments(override)))


def recorded(overrides: list[str], project: Path | None = None) -> list[str]:
    """The overrides that a manifest keeps. Given the project, no path is local."""
    kept = []
    for override in overrides:
        key = key_of(override)
        if effect(key) is Effect.LOCAL and not _changes_tokens(override):
            continue
        value = override.partition("=")[2]
        if project and is_path(override):
            value = _public_path(project, value.strip("'\""))
        kept.append(f"{key}={value}")
    return without_secrets(kept)


def without_secrets(overrides: list[str]) -> list[str]:
    """The overrides with no address, key or password, as Hydra can still read them."""
    kept = []
    for override in map(without_address, overrides):
        key = key_of(override)
        if key == ARGUMENTS:
            words = public_arguments(_arguments(override))
            kept.append(f"{key}={json.dumps(words, ensure_ascii=False)}")
        elif not key.startswith(PRIVATE):
            kept.append(redacted(override) if key.startswith("serve") else override)
    return kept


def trial(overrides: list[str]) -> list[str]:
    """The overrides that change a table, in a fixed order."""
    changing = Effect.EXTENT, Effect.VALUES
    return sorted(
        override
        for override in overrides
        if effect(key_of(override)) in changing or _changes_tokens(override)
    )
