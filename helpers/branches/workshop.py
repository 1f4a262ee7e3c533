"""The states and the pair of probes that the workshop paper used."""

from typing import Any

import numpy as np
import pandas as pd

from helpers.branches.views import View, stacked
from helpers.passes.base import Job
from helpers.probes.workshop import FRONTS, Front, Recipe
from helpers.run import Run


def prompts(run: Run, task: str | None = None) -> View:
    """The bare prompts of a task, by default the main one."""
    return View(run, Job("prompts", task or run.study.task))


def padded_mean(view: View, layer: int) -> np.ndarray:
    """The token mean with zeros counted in up to the longest prompt."""
    lengths = view.rows.prompt_tokens.to_numpy(np.float32)[:, None]
    return view.states(layer, "mean") * (lengths / lengths.max())


def both_probes(
    view: View, states: np.ndarray, front: Front | None = None, **recipe: Any
) -> pd.DataFrame:
    """The workshop's two probes, each with its own front end unless one is given."""
    recipes = [Recipe(name, front or own, **recipe) for name, own in FRONTS.items()]
    return stacked([view.fits(states, recipe=each) for each in recipes])
