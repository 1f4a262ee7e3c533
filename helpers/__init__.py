"""Helpers for the notebooks of *Hyperbolic Geometry of Reasoning*."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from helpers.errors import StudyError

if TYPE_CHECKING:
    from helpers.analysis.audit import audit
    from helpers.analysis.statistics import layer_statistics
    from helpers.models.interactive import hidden_states
    from helpers.probes.intervals import difference
    from helpers.probes.sweep import probe
    from helpers.tasks.answers import grade

__all__ = [
    "StudyError",
    "audit",
    "difference",
    "grade",
    "hidden_states",
    "layer_statistics",
    "probe",
]

# Imported on first use, so that the paper and `study problems` start without torch.
_HOMES = {
    "audit": "helpers.analysis.audit",
    "difference": "helpers.probes.intervals",
    "grade": "helpers.tasks.answers",
    "hidden_states": "helpers.models.interactive",
    "layer_statistics": "helpers.analysis.statistics",
    "probe": "helpers.probes.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'helpers' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
