"""Pins each model to one revision, so that stored work is found again offline."""

import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

from helpers.errors import StudyError, one_line
from helpers.files import digest, file_digest, read_pin, write_record
from helpers.models.architectures import architecture
from helpers.settings import Model, Shape


class Unavailable(StudyError):
    """A model that is gated, misnamed or out of reach."""


@dataclass(frozen=True)
class Checkpoint:
    """`revision` is a hub commit, or for a folder the hash of its files."""

    revision: str
    shape: Shape


def _shape(source: str, config: dict) -> Shape:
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


def _pin_path(store: Path, model: Model) -> Path:
    return store / "pins" / f"model-{digest([model.id, model.revision])[:20]}.json"


def _files(model: Model) -> list[Path]:
    return sorted(path for path in Path(model.id).glob("[!.]*") if path.is_file())


def _stamp(model: Model) -> str:
    """Changes when a folder's files do, and costs no reading."""
    return digest(
        [(p.name, p.stat().st_size, p.stat().st_mtime) for p in _files(model)]
    )


def pinned(store: Path, model: Model) -> Checkpoint | None:
    """What the store last used for this model, unless its folder has changed."""
    if (record := read_pin(_pin_path(store, model))) is None:
        return None
    if Path(model.id).is_dir() and record["stamp"] != _stamp(model):
        return None
    return Checkpoint(record["revision"], Shape(**record["shape"]))


def _inspect(model: Model) -> Checkpoint:
    try:
        if Path(model.id).is_dir():
            path = Path(model.id, "config.json")
            revision = digest({p.name: file_digest(p) for p in _files(model)})
        else:
            path = Path(
                hf_hub_download(model.id, "config.json", revision=model.revision)
            )
            revision = path.parent.name
        return Checkpoint(revision, _shape(model.id, json.loads(path.read_text())))
    except StudyError:
        raise
    except Exception as error:  # the hub client has its own family of errors
        raise Unavailable(
            f"Cannot open {model.id} as a folder or a hub model: {one_line(error)}"
        ) from error


def pin(store: Path, model: Model) -> Checkpoint:
    """The checkpoint to use, checked against the model's settings."""
    if (checkpoint := pinned(store, model)) is None:
        checkpoint = _inspect(model)
        record = {
            "revision": checkpoint.revision,
            "stamp": _stamp(model),
            "shape": checkpoint.shape.model_dump(),
        }
        write_record(_pin_path(store, model), record)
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
