"""Stored states lined up with their target, and fits summed up as scores."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import StudyError
from helpers.jobs import GRAPH_KINDS, Job
from helpers.probes.intervals import Estimate
from helpers.probes.targets import Target, depth_target, graph_target, groups_needed
from helpers.run import Run
from helpers.store import Entry
from helpers.tasks.graphs import distances
from helpers.tasks.problem import Problem, groups_of

MEANS = ["distortion", "stress", "tie_ceiling", "converged", "saturated"]
GRAPH_MEANS = ["within_spearman", "edge_recovery", "depth_order"]


def can_probe(run: Run, problems: list[Problem]) -> bool:
    """Whether there are groups enough for the folds."""
    return len(set(groups_of(problems))) >= groups_needed(run.probe.folds)


def depths(problems: list[Problem]) -> Target:
    """The depth target."""
    values = np.array([problem.depth for problem in problems], float)
    return depth_target(values, groups_of(problems))


@dataclass
class View:
    """A job's states, for the problems that fitted the model's context."""

    run: Run
    job: Job

    @cached_property
    def entry(self) -> Entry:
        return self.run.stored(self.job)

    @cached_property
    def _all_rows(self) -> pd.DataFrame:
        return self.entry.table()

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Token counts and the like, one row for each of `problems`."""
        return self._all_rows[self._all_rows.kept].reset_index(drop=True)

    @cached_property
    def problems(self) -> list[Problem]:
        kept = list(compress(self.run.work.problems(self.job), self._all_rows.kept))
        self.run.used[self.job.task] = len(kept)
        return kept

    @cached_property
    def target(self) -> Target:
        if not self.problems:
            raise StudyError(f"No problem of {self.job.task} fits the model's context.")
        if self.job.kind not in GRAPH_KINDS:
            return depths(self.problems)
        kind = self.run.config.tasks[self.job.task].distance
        matrices = [distances(problem, kind) for problem in self.problems]
        return graph_target(matrices, groups_of(self.problems))

    def states(self, layer: int | str, pool: str | None = None) -> np.ndarray:
        """One layer, or `norm` for the last after the final norm (rows, hidden)."""
        return self.entry.array(f"{pool or self.run.study.pool}/{layer}")

    def fits(self, states: np.ndarray, **options: Any) -> pd.DataFrame:
        """Probes of this target on any representation of these rows."""
        return self.run.fits(states, self.target, self.entry, **options)


def main_view(run: Run) -> View:
    """The traces of the main task."""
    return View(run, Job("replay", run.study.task))


def estimate(fits: pd.DataFrame, geometry: str) -> Estimate:
    """One geometry's held-out Spearman."""
    return Estimate.of(fits[fits.geometry == geometry])


def gap(fits: pd.DataFrame, flat: str = "euclidean") -> Estimate:
    """The Poincaré probe's paired lead over a flat one."""
    return estimate(fits, "poincare") - estimate(fits, flat)


def columns(value: Estimate, name: str) -> dict[str, float]:
    """An estimate as `name`, `name_low` and `name_high`."""
    found = value.interval()
    ends = {f"{name}_{end}": found[end] for end in ("low", "high")}
    return {name: found["estimate"]} | ends


def scores(fits: pd.DataFrame, **conditions: Any) -> pd.DataFrame:
    """A row a probe. `gap` is its lead over the Euclidean probe of its dimension."""
    rows, keys = [], ["geometry", "dim", "curvature"]
    for key, own in fits.groupby(keys, sort=False):
        value = Estimate.of(own)
        flat = estimate(fits[fits.dim == key[1]], "euclidean")
        rows.append(
            conditions
            | dict(zip(keys, key, strict=True))
            | columns(value, "spearman")
            | columns(value - flat, "gap")
            | own.filter(MEANS + GRAPH_MEANS).mean().to_dict()
            | {"seeds": len(value.by_seed), "groups": len(value.influence)}
        )
    return pd.DataFrame(rows)


def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables one under another, of which there may be none."""
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
