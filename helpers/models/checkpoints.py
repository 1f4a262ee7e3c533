"""Pins each model to one revision, so that stored work is found again offline."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import huggingface_hub

from helpers.errors import StudyError, one_line
from helpers.files import (
    Damaged,
    digest,
    file_digest,
    read_pin,
    read_record,
    write_record,
)
from helpers.models.architectures import architecture
from helpers.settings import ModelSettings, Shape
from helpers.store import pin_path

# The files of a folder that loading reads. No other can change what the model does.
LOADED = (
    "*.safetensors",
    "*.safetensors.index.json",
    "config.json",
    "generation_config.json",
    "adapter_config.json",
    "tokenizer.*",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "vocab.*",
    "merges.txt",
    "*.model",
)
MAX_NEW_FILES = 3  # added to a folder since an earlier release hashed all of its files


class Unavailable(StudyError):
    """A model that is gated, misnamed or out of reach."""


@dataclass(frozen=True)
class Checkpoint:
    """`revision` is a hub commit, or for a folder the hash of its files."""

    revision: str
    shape: Shape


def shape_of(source: str, config: dict) -> Shape:
    """The dimensions in the content of a checkpoint's config.json."""
    if "text_config" in config:  # a multimodal wrapper, which may leave out defaults
        from transformers import AutoConfig

        architecture(config["text_config"].get("model_type"), source)
        config = AutoConfig.for_model(**config["text_config"]).to_dict()
    architecture(config.get("model_type"), source)
    hidden = config.get("hidden_size") or config["n_embd"]
    heads = config.get("num_attention_heads") or config["n_head"]
    dense = config.get("intermediate_size") or config.get("n_inner") or 4 * hidden
    return Shape(
        architecture=config["model_type"],
        blocks=config.get("num_hidden_layers") or config["n_layer"],
        hidden=hidden,
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim") or hidden // heads,
        mlp=config.get("moe_intermediate_size") or dense,
        experts=config.get("num_experts") or config.get("num_local_experts") or 0,
        vocab=config["vocab_size"],
    )


def _pin_path(store: Path, id: str, revision: str | None) -> Path:
    return pin_path(store, "model", [id, revision])


def _own_pin(store: Path, model: ModelSettings) -> Path:
    """A folder is pinned under its id as written, which every machine shares."""
    return _pin_path(store, model.written_id or model.id, model.revision)


def was_folder(store: Path, id: str, folder: Path, revision: str | None) -> bool:
    """Say whether the store was made from a folder of this id, which may be gone."""
    with suppress(FileNotFoundError, Damaged):
        return bool(read_record(_pin_path(store, id, revision)).get("content"))
    return _pin_path(store, str(folder), revision).exists()


def _files(model: ModelSettings) -> tuple[list[Path], list[Path]]:
    """List the files of a model's folder that loading reads, and the others."""
    every = sorted(path for path in Path(model.id).glob("[!.]*") if path.is_file())
    loaded = [path for path in every if any(map(path.match, LOADED))]
    return loaded, [path for path in every if path not in loaded]


def _stamp(model: ModelSettings) -> str:
    """Changes when a folder's weights do, and costs no reading."""
    loaded, _ = _files(model)
    stats = {path.name: path.stat() for path in loaded}
    return digest({k: (s.st_size, s.st_mtime, s.st_ctime) for k, s in stats.items()})


def pinned(store: Path, model: ModelSettings) -> Checkpoint | None:
    """What the store last used for this model, unless its folder has changed."""
    record = read_pin(_own_pin(store, model))
    record = record or read_pin(_pin_path(store, model.id, model.revision))
    if record is None:
        return None
    if Path(model.id).is_dir() and record["stamp"] != _stamp(model):
        return None
    return Checkpoint(record["revision"], Shape(**record["shape"]))


def _pins(store: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(store.glob("pins/model-*.json")):
        with suppress(Damaged):
            yield read_record(path)


def _folder_revision(
    model: ModelSettings, pins: list[dict[str, Any]]
) -> tuple[str, str]:
    """A folder's revision, and the hash of the files that loading reads.

    The two are equal, unless the same weights are known under another revision. Release
    0.1.0 hashed every file of the folder, and its traces are stored under that hash.
    """
    loaded, others = _files(model)
    checksums = {path.name: file_digest(path) for path in loaded}
    content = digest(checksums)
    for record in pins:
        if record.get("content", record["revision"]) == content:
            return record["revision"], content
    earlier = {record["revision"] for record in pins if "content" not in record}
    if any(len(revision) == len(content) for revision in earlier):
        rest = [(path.name, file_digest(path)) for path in others]
        for added in range(min(MAX_NEW_FILES, len(rest)) + 1):
            for then in combinations(rest, len(rest) - added):
                if (revision := digest(checksums | dict(then))) in earlier:
                    return revision, content
    return content, content


@contextmanager
def _reaching(model: ModelSettings) -> Iterator[None]:
    try:
        yield
    except StudyError:
        raise
    except Exception as error:  # the hub client has its own family of errors
        raise Unavailable(
            f"Cannot open {model.id} as a folder or a hub model: {one_line(error)}"
        ) from error


def _config_file(model: ModelSettings) -> Path:
    if Path(model.id).is_absolute() or Path(model.id).is_dir():
        return Path(model.id, "config.json")
    download = huggingface_hub.hf_hub_download
    return Path(download(model.id, "config.json", revision=model.revision))


def reachable_shape(model: ModelSettings) -> Shape:
    """Read a model's shape from its config.json, with no weights."""
    with _reaching(model):
        return shape_of(model.id, json.loads(_config_file(model).read_text()))


def _inspect(store: Path, model: ModelSettings) -> dict[str, Any]:
    """Make the record that pins a model."""
    with _reaching(model):
        path = _config_file(model)
        shape = shape_of(model.id, json.loads(path.read_text()))
        revision, content = path.parent.name, None
        if Path(model.id).is_dir():
            revision, content = _folder_revision(model, list(_pins(store)))
    return {
        "revision": revision,
        "content": content,
        "stamp": _stamp(model),
        "shape": shape.model_dump(),
    }


def known(store: Path, model: ModelSettings) -> Checkpoint | None:
    """Find the checkpoint that stored work is under, with no writing or network."""
    checkpoint = pinned(store, model)
    if checkpoint is None and Path(model.id).is_dir() and any(_pins(store)):
        record = _inspect(store, model)
        return Checkpoint(record["revision"], Shape(**record["shape"]))
    return checkpoint


def has_changed(store: Path, model: ModelSettings, revision: str) -> bool:
    """Say whether the weights that would be loaded now are not those of a revision."""
    if checkpoint := pinned(store, model):
        return checkpoint.revision != revision
    if not Path(model.id).is_dir():
        return False
    pins = [record for record in _pins(store) if record["revision"] == revision]
    return _folder_revision(model, pins or [{"revision": revision}])[0] != revision


def pin(store: Path, model: ModelSettings) -> Checkpoint:
    """The checkpoint to use, checked against the model's settings."""
    if (checkpoint := pinned(store, model)) is None:
        record = _inspect(store, model)
        write_record(_own_pin(store, model), record)
        checkpoint = Checkpoint(record["revision"], Shape(**record["shape"]))
    for key in "architecture", "blocks", "hidden":
        actual = getattr(checkpoint.shape, key)
        if model.shape and getattr(model.shape, key) != actual:
            raise StudyError(
                f"{model.id} has {key} {actual}, but its settings say "
                f"{getattr(model.shape, key)}. Give it a file in params/model/."
            )
    try:
        model.layer_set(checkpoint.shape.blocks)
    except ValueError as error:
        raise StudyError(f"{model.id}: {error}.") from error
    return checkpoint
