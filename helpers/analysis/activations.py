"""Reads activations that were saved elsewhere, without running any code in the file."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from helpers.errors import StudyError, one_line
from helpers.probes.arrays import as_array

SUFFIXES = (".npy", ".safetensors", ".pt", ".pth")


def _contents(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise StudyError(f"{path} must be one of: {', '.join(SUFFIXES)}.")
    try:
        if suffix == ".npy":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        if suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise StudyError(
            f"{path} holds more than tensors, and opening it could run code. Save the "
            "activations alone, as tensors or as a .npy file."
        ) from error
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        safetensors.SafetensorError,
    ) as error:
        raise StudyError(f"Cannot read {path}: {one_line(error)}") from error


def _in_numeric_order(name: object) -> list:
    parts = re.split(r"(\d+)", str(name))
    return [int(part) if part.isdecimal() else part for part in parts]


def _layers(array: np.ndarray, rows: int, where: str) -> list[np.ndarray]:
    """Split an array into layers (rows, hidden), whichever axis they are on."""
    if array.ndim == 2 and len(array) == rows:
        return [array]
    if array.ndim == 3 and array.shape[:2] == (rows, rows):
        raise StudyError(
            f"{where} has shape {array.shape}, so either of its first two axes could "
            "be the layers. Save the layers under separate names."
        )
    if array.ndim == 3 and rows in array.shape[:2]:
        return list(array if array.shape[1] == rows else array.swapaxes(0, 1))
    raise StudyError(
        f"{where} has shape {array.shape}, and the task has {rows} rows. Expected "
        f"({rows}, hidden), (layers, {rows}, hidden) or ({rows}, layers, hidden)."
    )


def read_activations(path: Path | str, rows: int) -> dict[str, np.ndarray]:
    """Read one layer or many, by name and in order, each of shape (rows, hidden).

    The file holds one array, or a list or dictionary of arrays with one for each layer.
    Entries with fewer than two axes, such as labels, are passed over.
    """
    path = Path(path)
    contents = _contents(path)
    if not isinstance(contents, Mapping):
        contents = {"": contents}
    layers = {}
    for name in sorted(contents, key=_in_numeric_order):
        array = as_array(contents[name], str(path))
        if array.ndim < 2:
            continue
        parts = _layers(array, rows, f"{path} {name}".strip())
        for index, part in enumerate(parts):
            alone = name != "" and len(parts) == 1
            layers[str(name) if alone else f"{name} {index}".strip()] = part
    if not layers:
        raise StudyError(f"{path} holds no array of shape ({rows}, hidden).")
    return layers
