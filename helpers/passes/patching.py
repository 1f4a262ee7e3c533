"""Activation patching at the answer position, between problems of different depth."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.errors import StudyError
from helpers.models.configured import ConfiguredModel
from helpers.models.extraction import Text, read
from helpers.models.hooks import Part, Site, hooked
from helpers.models.text import continuation_ids, cued_ids
from helpers.passes.base import Batch, Job, Pass
from helpers.passes.lens import logits
from helpers.settings import Study
from helpers.store import Shard
from helpers.tasks.chains import EQUAL_LENGTH, donor
from helpers.tasks.problem import Problem
from helpers.tasks.selection import Selection

if TYPE_CHECKING:
    from helpers.models.loading import Subject

PARTS: tuple[Part, ...] = ("residual", "attention", "mlp")
LAST = Site("residual")


def patched(
    subject: "Subject", ids: list[int], donor_ids: list[int], sites: list[Site]
) -> np.ndarray:
    """The last block's state at the last token (2 + sites, hidden).

    The rows are the clean run, the donor's, and the clean run with each site in turn
    taken from the donor. The last token is repeated as independent branches, one for
    each patch, so that the text before it is read once.
    """
    wanted = [*sites, LAST]
    given = read(subject, [Text("donor", donor_ids)], wanted, lambda _s, _i, x: x[-1])

    def patch(site: Site, states: Tensor) -> Tensor:
        states = states.clone()
        states[0, len(ids) + sites.index(site)] = torch.from_numpy(given[site][0])
        return states

    copies = Text.branched("patch", ids[:-1], [ids[-1:]] * (1 + len(sites)))
    with hooked(subject.network, sites, patch):
        own = read(subject, [copies], [LAST], lambda _s, _i, x: x[len(ids) - 1 :])
    return np.insert(own[LAST][0], 1, given[LAST][0], axis=0)


@torch.no_grad()
def patching(subject: "Subject", problems: list[Problem], layers: list[int]) -> Shard:
    """Patch each length-matched problem from its depth-1 twin with the other answer.

    Rows give the logit of the donor's answer less that of the problem's own, and
    the array `final` has the state behind each row. The table `pairs` says which
    twins differ in their number of tokens, and are left out.
    """
    sites = [Site(part, layer) for layer in layers for part in PARTS]
    names = [("clean", -1), ("donor", -1), *((site.part, site.layer) for site in sites)]
    tokenizer = subject.tokenizer
    rows = []
    finals = []
    pairs = []
    tokens = 0
    for problem in problems:
        twin = donor(problem)
        ids = cued_ids(tokenizer, problem.prompt)
        donor_ids = cued_ids(tokenizer, twin.prompt)
        aligned = len(ids) == len(donor_ids)
        pairs.append({"id": problem.id, "aligned": aligned})
        if not aligned:
            continue
        finals.append(patched(subject, ids, donor_ids, sites))
        scores = logits(subject.network, torch.from_numpy(finals[-1]))
        donor_answer = continuation_ids(tokenizer, f" {twin.answer}")[0]
        own_answer = continuation_ids(tokenizer, f" {problem.answer}")[0]
        margins = (scores[:, donor_answer] - scores[:, own_answer]).tolist()
        for (part, layer), margin in zip(names, margins, strict=True):
            rows.append((problem.id, part, layer, margin))
        tokens += 2 * len(ids) + len(sites)
    table = pd.DataFrame(rows, columns=["id", "part", "layer", "logit_difference"])
    arrays = {"final": np.concatenate(finals)} if finals else {}
    return Shard(
        {"rows": table, "pairs": pd.DataFrame(pairs)}, arrays, {"tokens": tokens}
    )


class Patching(Pass):
    """Patches the late blocks, in at most half of the problems."""

    version = 2
    costly = True
    forward_passes = 2

    def problems(self, selection: Selection, study: Study) -> list[Problem]:
        deep = [problem for problem in selection.depth if problem.depth != 1]
        return deep[: min(study.mechanism_problems, len(selection.depth) // 2)]

    def probed(self, selection: Selection, study: Study) -> list[Problem]:
        """The problems that are not patched train the probe that reads the rest."""
        patched_ids = {problem.id for problem in self.problems(selection, study)}
        return [p for p in selection.depth if p.id not in patched_ids]

    def check(self, model: ConfiguredModel, job: Job) -> None:
        task = model.config.tasks[job.task]
        if task.reader != "chains" or task.form not in EQUAL_LENGTH:
            raise StudyError("Patching needs matched chains as study.matched_task.")

    def layers(self, model: ConfiguredModel, job: Job) -> list[int]:
        return model.late_layers

    def make(self, subject: "Subject", spec: dict[str, Any], batch: Batch) -> Shard:
        return patching(subject, batch.problems, spec["layers"])


PASS = Patching()
