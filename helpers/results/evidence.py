"""The measures that a notebook hands to the verdict rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from helpers.analysis.questions import Untestable
from helpers.analysis.verdicts import EVIDENCE
from helpers.errors import StudyError
from helpers.settings import Claim


class Measured(Protocol):
    """A number with its uncertainty, such as a `helpers.probes.intervals.Estimate`."""

    def interval(self) -> dict[str, float]:
        """Its `estimate`, `low`, `high`, `seeds` and `converged`."""


@dataclass(frozen=True)
class Unmeasured:
    """Stands for a measure that this run could not take, and says why."""

    reason: str


NEEDS_TRACES = Unmeasured("it needs traces, and this study writes none of that task")
# A measure has one value, or one for each of several details such as precisions.
Value = Measured | Untestable
Evidence = Mapping[str, Value | Mapping[str, Value] | Unmeasured]


def require_measures(evidence: Evidence, claims: dict[str, Claim]) -> None:
    """Stop unless every measure that the claims name has a value or a reason."""
    for name, claim in claims.items():
        for check in claim.checks:
            if not evidence.get(check.measure):
                raise StudyError(
                    f"The rule {name} needs the measure {check.measure}. Pass it to "
                    "run.finish, or pass Unmeasured(reason) in its place."
                )


def evidence_table(evidence: Evidence) -> pd.DataFrame:
    """A row for each measure and detail that has a value."""
    rows = []
    for measure, values in evidence.items():
        if isinstance(values, Unmeasured):
            continue
        by_detail = values if isinstance(values, Mapping) else {"": values}
        for detail, value in by_detail.items():
            row: dict[str, object] = {"measure": measure, "detail": detail}
            if isinstance(value, Untestable):
                rows.append({**row, "untestable": value.reason})
            else:
                rows.append({**row, **value.interval()})
    return pd.DataFrame(rows, columns=EVIDENCE)


def reasons(evidence: Evidence) -> dict[str, str]:
    """Say why each unmeasured measure could not be taken."""
    return {
        measure: value.reason
        for measure, value in evidence.items()
        if isinstance(value, Unmeasured)
    }
