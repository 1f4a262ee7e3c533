"""Pooled states of each prompt and its written-out proof, the same for all models.

A model that writes no reasoning has no thinking tokens of its own to compare.
"""

from typing import TYPE_CHECKING, Any

import pandas as pd

from helpers.models.hooks import named_layers
from helpers.models.model import Model
from helpers.models.pools import pools_of
from helpers.models.supervision import reply_ids, written_proof
from helpers.models.text import question_ids, require_options
from helpers.passes.base import Batch, Job, Pass
from helpers.passes.replay import trace_states
from helpers.store import Shard
from helpers.tasks.problem import Problem

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel


class Worked(Pass):
    """Stores a few pools of the prompt and the proof, at each layer."""

    version = 2

    def texts(self, problem: Problem) -> list[str]:
        return [problem.prompt, written_proof(problem)]

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {
            "layers": self.layers(model, job),
            "pools": list(pools_of("worked")),
            "instruction": model.config.tasks[job.task].instruction,
            "template": model.settings.template,
        }

    def check_tokenizer(self, model: Model, subject: "LoadedModel") -> None:
        require_options(subject.tokenizer, model.settings.template, model.name)

    def arrays(self, model: Model, job: Job) -> int:
        return len(pools_of("worked")) * len(named_layers(self.layers(model, job)))

    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        options = spec["instruction"], spec["template"]
        rows = []
        for problem in batch.problems:
            prompt = question_ids(subject.tokenizer, problem.prompt, *options)
            reply = reply_ids(subject.tokenizer, problem, "reasoning")
            fits = len(prompt) + len(reply) <= subject.context
            rows.append(
                {
                    "id": problem.id,
                    "problem": problem.prompt,
                    "prompt_ids": prompt,
                    "trace_ids": reply,
                    "stop": "end" if fits else "too_long",
                    "correct": True,
                }
            )
        traces = pd.DataFrame(rows)
        return trace_states(subject, traces, spec["layers"], ["so"], pass_name="worked")


PASS = Worked()
