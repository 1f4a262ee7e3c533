"""Activation patching at the answer position, between problems of different depth."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.errors import StudyError
from helpers.models.arithmetic import in_float32
from helpers.models.extraction import Text, read
from helpers.models.hooks import Part, Site, hooked
from helpers.models.model import Model
from helpers.models.text import continuation_ids, cued_ids
from helpers.passes.base import Batch, Job, Pass, Usage, Workload
from helpers.passes.lens import logits
from helpers.settings import Study
from helpers.store import Shard
from helpers.tasks.chains import EQUAL_LENGTH, donor
from helpers.tasks.problem import Problem
from helpers.tasks.selection import Selection

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

PARTS: tuple[Part, ...] = ("residual", "attention", "mlp")
LAST = Site("residual")


def patched(
    subject: "LoadedModel", ids: list[int], donor_ids: list[int], sites: list[Site]
) -> np.ndarray:
    """The last block's state at the last token (3 + sites, hidden).

    The rows are the clean run, the donor's, the clean run made again in another layout,
    and the clean run with each site in turn taken from the donor. The last token is
    repeated as independent branches, one for each patch, so that the text before it is
    read once.
    """
    texts = [Text("donor", donor_ids), Text("repeat", ids)]
    given = read(subject, texts, [*sites, LAST], lambda _s, _i, x: x[-1])

    def patch(site: Site, states: Tensor) -> Tensor:
        states = states.clone()
        states[0, len(ids) + sites.index(site)] = torch.from_numpy(given[site][0])
        return states

    copies = Text.branched("patch", ids[:-1], [ids[-1:]] * (1 + len(sites)))
    with hooked(subject.network, sites, patch):
        own = read(subject, [copies], [LAST], lambda _s, _i, x: x[len(ids) - 1 :])
    return np.insert(own[LAST][0], 1, given[LAST], axis=0)


@torch.no_grad()
def patching(
    subject: "LoadedModel", problems: list[Problem], layers: list[int], count: int
) -> Shard:
    """Patch length-matched problems from their depth-1 twins with the other answer.

    It takes the first `count` problems whose twins have as many tokens, and the table
    `pairs` lists them. Rows give the logit of the donor's answer less that of the
    problem's own, and the array `final` has the state behind each row. The effects are
    smaller than half precision's rounding, so all is computed in float32. The part
    `repeat` patches nothing, and so measures the rounding that is left.
    """
    sites = [Site(part, layer) for layer in layers for part in PARTS]
    names = [("clean", -1), ("donor", -1), ("repeat", -1)]
    names += [(site.part, site.layer) for site in sites]
    tokenizer = subject.tokenizer
    rows = []
    finals: list[np.ndarray] = []
    tokens = 0
    for problem in problems:
        twin = donor(problem)
        ids = cued_ids(tokenizer, problem.prompt)
        donor_ids = cued_ids(tokenizer, twin.prompt)
        if len(ids) != len(donor_ids) or len(finals) == count:
            continue
        with in_float32(subject.network):
            finals.append(patched(subject, ids, donor_ids, sites))
        scores = logits(subject.network, torch.from_numpy(finals[-1]))
        donor_answer = continuation_ids(tokenizer, f" {twin.answer}")[0]
        own_answer = continuation_ids(tokenizer, f" {problem.answer}")[0]
        margins = (scores[:, donor_answer] - scores[:, own_answer]).tolist()
        for (part, layer), margin in zip(names, margins, strict=True):
            rows.append((problem.id, part, layer, margin))
        tokens += 3 * len(ids) + len(sites)
    table = pd.DataFrame(rows, columns=["id", "part", "layer", "logit_difference"])
    pairs = pd.DataFrame({"id": table.id.unique(), "aligned": True})
    arrays = {"final": np.concatenate(finals)} if finals else {}
    return Shard({"rows": table, "pairs": pairs}, arrays, {"tokens": tokens})


def _count(study: Study) -> int:
    """How many problems to patch. At least half are left to train the probe."""
    return min(study.patching_problems or study.mechanism_problems, study.problems // 2)


class Patching(Pass):
    """Patches the late blocks."""

    version = 3
    costly = True
    forward_passes = 3

    def problems(self, selection: Selection, study: Study) -> list[Problem]:
        """The candidates. Which of them have twins as long depends on the tokenizer."""
        return [problem for problem in selection.depth if problem.depth != 1]

    def probed(self, selection: Selection, study: Study) -> list[Problem]:
        """About those that are not patched. They train the probe of the rest."""
        patched_ids = {p.id for p in self.problems(selection, study)[: _count(study)]}
        return [p for p in selection.depth if p.id not in patched_ids]

    def shard_size(self, study: Study) -> int:
        """The sample is taken from all the candidates together."""
        return study.problems

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {"layers": self.layers(model, job), "count": _count(model.config.study)}

    def usage(self, model: Model, job: Job, work: Workload) -> Usage:
        work = replace(work, problems=_count(model.config.study))
        return super().usage(model, job, work)

    def check(self, model: Model, job: Job) -> None:
        task = model.config.tasks[job.task]
        if task.reader != "chains" or task.form not in EQUAL_LENGTH:
            raise StudyError("Patching needs matched chains as study.matched_task.")

    def layers(self, model: Model, job: Job) -> list[int]:
        return model.late_layers

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        return patching(subject, batch.problems, spec["layers"], spec["count"])


PASS = Patching()
