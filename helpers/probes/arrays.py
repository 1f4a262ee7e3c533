"""Turns what a caller passes into NumPy arrays."""

from typing import Any

import numpy as np
import torch

from helpers.errors import StudyError


def as_array(values: Any, name: str) -> np.ndarray:
    """An array from an array, a tensor on any device, or a list of either."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        is_narrow = values.is_floating_point() and values.dtype != torch.float64
        return (values.float() if is_narrow else values).numpy()
    if isinstance(values, list | tuple) and values and not np.isscalar(values[0]):
        values = [as_array(part, name) for part in values]
    try:
        return np.asarray(values)
    except ValueError as error:
        raise StudyError(f"The parts of {name} differ in shape.") from error
