"""The one table of what each setting can change."""

import os
import re
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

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
        # A model's `server.arguments` records those of these that change tokens.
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
# Flags of a server that say where and how fast it works, and change no token.
NEUTRAL_FLAG = re.compile(
    r"host|port|uds|ssl|api-key|hf-token|log|verbose|quiet|metrics|ui$|timeout|delay"
    r"|served-model-name|alias|download|load-format|thread|parallel|memory|swap"
    r"|max-num|max-model-len|ctx-size|batch|eager|prefix-cach|chunked|gpu-layers|mmap"
    r"|^-(v|t|c|b|ub|np|ngl|tp)$"
)
# Values that only spell out what the study assumes of any server.
NEUTRAL_VALUES = (
    "--generation-config vllm",
    "--cache-type-k f32",
    "--cache-type-v f32",
)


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


def recorded(overrides: list[str], project: Path | None = None) -> list[str]:
    """The overrides that a manifest keeps. Given the project, no path is local."""
    kept = []
    for override in overrides:
        if effect(key := key_of(override)) is Effect.LOCAL:
            continue
        value = override.partition("=")[2]
        if project and is_path(override):
            value = _public_path(project, value.strip("'\""))
        kept.append(without_secrets(f"{key}={value}"))
    return kept


def without_secrets(override: str) -> str:
    """An override with no address, key or password, which Hydra can still read."""
    override = without_address(override)
    return redacted(override) if key_of(override).startswith("serve") else override


def trial(overrides: list[str]) -> list[str]:
    """The overrides that change a table, in a fixed order."""
    changing = Effect.EXTENT, Effect.VALUES
    return sorted(each for each in overrides if effect(key_of(each)) in changing)


def token_arguments(arguments: list[str]) -> str:
    """The flags of a server that can change its tokens, as they stand in a label.

    A flag counts unless it is known to be harmless, or its value is a field such as
    `{id}`, which is in the traces' key already. A path is cut to its last part.
    """
    options: list[list[str]] = []
    for argument in arguments:
        if re.match(r"--?[A-Za-z]", argument):
            options.append(argument.split("=", 1))
        elif options:
            options[-1].append(argument)
    found = set()
    for flag, *values in options:
        flag = flag.replace("_", "-")
        values = [Path(v).name if Path(v).is_absolute() else v for v in values]
        option = " ".join([flag, *values])
        has_field = re.search(r"\{\w+\}", option)
        if not (NEUTRAL_FLAG.search(flag) or has_field or option in NEUTRAL_VALUES):
            found.add(redacted(option))
    return " ".join(sorted(found))
