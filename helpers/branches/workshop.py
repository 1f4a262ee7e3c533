"""The states and the pair of probes that the workshop paper used."""

import numpy as np
import pandas as pd

from helpers.analysis.questions import both_probes
from helpers.analysis.statistics import statistic_ratios
from helpers.branches.views import View
from helpers.passes.base import Job
from helpers.probes.intervals import Interval
from helpers.run import Run

LATE = 25 / 27  # the workshop measured compression from block 25 to block 27


def prompts(run: Run, task: str | None = None) -> View:
    """The bare prompts of a task, by default the main one."""
    return View(run, Job("prompts", task or run.study.task))


def padded_mean(view: View, layer: int) -> np.ndarray:
    """The token mean with zeros counted in up to the longest prompt."""
    lengths = view.rows.prompt_tokens.to_numpy(np.float32)[:, None]
    return view.states(layer, "mean") * (lengths / lengths.max())


def workshop_probes(view: View, layer: int) -> pd.DataFrame:
    """Fit the workshop's two probes on its own states, and score them held out."""
    return both_probes(view.fits, padded_mean(view, layer))


def late_compression(view: View) -> dict[str, Interval]:
    """Give each statistic at the last block over its value a little earlier."""
    before = padded_mean(view, view.run.model.layer_at(LATE))
    after = padded_mean(view, view.run.final)
    ratios = statistic_ratios(before, after, view.target.groups)
    return {f"{name}_change": ratio for name, ratio in ratios.items()}
