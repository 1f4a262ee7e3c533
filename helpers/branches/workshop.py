"""The states and the pair of probes that the workshop paper used."""

from dataclasses import replace

import numpy as np
import pandas as pd

from helpers.analysis.questions import both_probes, estimate
from helpers.analysis.spread import predicted_score
from helpers.analysis.statistics import statistic_ratios
from helpers.branches.views import View
from helpers.passes.base import Job
from helpers.probes.intervals import Estimate, Interval
from helpers.run import Run

LATE = 25 / 27  # the workshop measured compression from block 25 to block 27


def prompts(run: Run, task: str | None = None) -> View:
    """The bare prompts of a task, by default those for the workshop's probes."""
    [default] = run.study.tasks_named("workshop")
    return View(run, Job("prompts", task or default))


def padded_mean(view: View, layer: int | str) -> np.ndarray:
    """The token mean with zeros counted in up to the longest prompt."""
    lengths = view.rows.prompt_tokens.to_numpy(np.float32)[:, None]
    return view.states(layer, "mean") * (lengths / lengths.max())


def workshop_probes(view: View, layer: int) -> pd.DataFrame:
    """Fit the workshop's two probes on its own states, and score them held out."""
    return both_probes(view.fits, padded_mean(view, layer))


def prediction_error(view: View, layer: int, workshop: pd.DataFrame) -> Estimate:
    """The Euclidean probe's score less what the frozen curve says from the spread."""
    predicted = predicted_score(padded_mean(view, layer), view.target.values)
    score = estimate(workshop, "euclidean")
    return replace(score, by_seed=score.by_seed - predicted, bound=2)


def late_compression(view: View) -> dict[str, Interval]:
    """Each statistic at the last block over its value a little earlier."""
    before = padded_mean(view, view.run.model.layer_at(LATE))
    after = padded_mean(view, view.run.final)
    ratios = statistic_ratios(before, after, view.target.groups)
    return {f"{name}_change": ratio for name, ratio in ratios.items()}
