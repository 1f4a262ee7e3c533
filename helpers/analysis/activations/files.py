"""Opens saved files as one flat table of their contents, without running any code."""

import pickle
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy._core import multiarray

from helpers.errors import StudyError, one_line

SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth")
UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, LookupError)
# What rebuilds NumPy's plain arrays and scalars. Arrays of objects stay refused.
NUMPY_PARTS: list[Any] = [
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
    *(
        (getattr(multiarray, name), f"numpy.{home}.multiarray.{name}")
        for name in ("scalar", "_reconstruct")
        for home in ("core", "_core")
    ),
]


def _file(path: Path) -> Any:
    """One file's content. Arrays are mapped, and not read, but for those of an .npz."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise StudyError(f"{path} must be one of: {', '.join(SUFFIXES)}, or a folder.")
    try:
        if suffix == ".npy":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        if suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(NUMPY_PARTS):
            can_map = zipfile.is_zipfile(path)
            return torch.load(path, "cpu", weights_only=True, mmap=can_map)
    except pickle.UnpicklingError as error:
        raise StudyError(
            f"{path} holds more than tensors, and opening it could run code. Save the "
            "activations alone, as tensors or as a .npy file."
        ) from error
    except (*UNREADABLE, zipfile.BadZipFile, safetensors.SafetensorError) as error:
        raise StudyError(f"Cannot read {path}: {one_line(error)}") from error


def _as_tensor(value: Any) -> Any:
    """A tensor that shares an array's memory. Anything else is left as it is."""
    if isinstance(value, torch.Tensor):
        return value.detach()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        with warnings.catch_warnings(action="ignore"):  # that it is read-only
            return torch.from_numpy(value)
    if isinstance(value, list | tuple):
        return list(map(_as_tensor, value))
    return value


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    is_records = (
        isinstance(value, list | tuple) and value and isinstance(value[0], Mapping)
    )
    if is_records:
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}/{key}".removeprefix("/"))
    else:
        yield name, _as_tensor(value)


def contents(path: Path) -> dict[str, Any]:
    """Each value in a file or in a folder's files, under a name such as `states/3`."""
    if not path.is_dir():
        return dict(_leaves(_file(path), ""))
    files = [
        file
        for file in sorted(path.rglob("[!.]*"))
        if file.is_file() and file.suffix.lower() in SUFFIXES
    ]
    names = [file.relative_to(path).with_suffix("").as_posix() for file in files]
    if len(set(names)) < len(names):
        raise StudyError(f"{path} has files that differ only in their suffix.")
    return dict(_leaves(dict(zip(names, map(_file, files), strict=True)), ""))
