"""Stored states lined up with their target, and fits summed up as scores."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import StudyError
from helpers.passes.base import Job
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
        kept = list(compress(self.run.problems(self.job), self._all_rows.kept))
        self.run.record.used[self.job.task] = len(kept)
        return kept

    @cached_property
    def target(self) -> Target:
        if not self.problems:
            raise StudyError(f"No problem of {self.job.task} fits the model's context.")
        if not self.job.model_pass.reads_graphs:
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

    def subset(self, chosen: np.ndarray) -> Target | None:
        """Give the depth target of some rows, or None if they are too few to probe."""
        problems = list(compress(self.problems, chosen))
        varies = len({problem.depth for problem in problems}) > 1
        return depths(problems) if varies and can_probe(self.run, problems) else None

    def changed(self, **changes: Any) -> "View":
        """Return the view of a related job, such as `untrained=True`."""
        return View(self.run, replace(self.job, **changes))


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
    """Sum fits up, a row for each probe, beside columns that name the conditions.

    `gap` is a probe's paired lead over the Euclidean probe of the same dimension.
    """
    rows = []
    probes = fits.groupby(["geometry", "dim", "curvature"], sort=False)
    for (geometry, dim, curvature), own in probes:
        value = Estimate.of(own)
        flat = estimate(fits[fits.dim == dim], "euclidean")
        rows.append(
            {
                **conditions,
                "geometry": geometry,
                "dim": dim,
                "curvature": curvature,
                **columns(value, "spearman"),
                **columns(value - flat, "gap"),
                **own.filter(MEANS + GRAPH_MEANS).mean(),
                "seeds": len(value.by_seed),
                "groups": len(value.influence),
            }
        )
    return pd.DataFrame(rows)


def stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Put tables one under another. There may be none."""
    tables = list(tables)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
