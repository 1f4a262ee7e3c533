"""Helpers for the notebooks of *Hyperbolic Geometry of Reasoning*."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from helpers.errors import StudyError

# torch's threads wait for one another by spinning. If another program holds a core,
# the default wait costs many times the work. This must be set before torch loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

if TYPE_CHECKING:
    from helpers.analysis.audit import audit
    from helpers.analysis.statistics import layer_statistics
    from helpers.models.interactive import hidden_states
    from helpers.probes.estimator import Probe
    from helpers.probes.intervals import difference
    from helpers.probes.sweep import probe
    from helpers.tasks.answers import grade

__all__ = [
    "Probe",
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
    "Probe": "helpers.probes.estimator",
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
