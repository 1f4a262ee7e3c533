"""The speeds and trace lengths that have been measured, for `study plan`."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from helpers.config.overrides import key_of
from helpers.files import Damaged, digest, read_pin, read_record, write_record
from helpers.models.architectures import block_parameters
from helpers.models.finetuned import training_record
from helpers.models.model import Model
from helpers.passes import find_pass, pass_names
from helpers.passes.base import Job
from helpers.settings import Costs, Shape
from helpers.store import Entry, pin_path, readable_entries


def keep_rates(store: Path, hardware: str, shape: Shape, **rates: float) -> None:
    """Store the `teraflops` and `block_milliseconds` that were measured at a shape."""
    record = {"hardware": hardware, "parameters": block_parameters(shape)}
    write_record(pin_path(store, "rates", record), record | rates)


class Measurements:
    """What the store's receipts and benchmarks/gpu_check.py have recorded."""

    def __init__(self, store: Path, costs: Costs, overrides: list[str]) -> None:
        self.store = store
        self.costs = costs
        self.overridden = {key_of(override) for override in overrides}
        self._totals: dict[tuple, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for kind in {find_pass(name).folder for name in pass_names()}:
            for entry in readable_entries(store, kind):
                with suppress(Damaged):  # the run that needs it reports and repairs it
                    self._count(entry)
        self._checks = []
        for path in store.glob("pins/rates-*.json"):
            with suppress(Damaged):
                if costs.hardware in (record := read_record(path))["hardware"]:
                    self._checks.append(record)

    def _count(self, entry: Entry) -> None:
        spec = entry.spec
        for receipt in entry.receipts():
            timed = receipt.get("generated", receipt["tokens"])
            if self.costs.hardware in receipt["hardware"] and timed:
                job = spec["model"], spec["precision"], spec["job"], spec.get("engine")
                self._totals[job] += receipt["seconds"], timed
            if "sampling" in spec:
                limit = spec["sampling"]["max_new_tokens"]
                taught = self._reply_taught(spec)
                writer = spec["model"], taught, digest(spec["template"]), limit
                self._totals[writer] += receipt["tokens"], receipt["problems"]

    def _reply_taught(self, spec: dict) -> str | None:
        if "weights" not in spec:
            return None
        about = read_pin(training_record(self.store, spec["weights"]))
        return about["spec"]["reply"] if about else "unknown"

    def _mean(self, *key: object) -> float | None:
        total, count = self._totals[key]
        return total / count if count else None

    def token_seconds(self, model: Model, job: Job) -> float | None:
        """The measured seconds for a token of this kind of job."""
        precision = job.model_pass.precision(model, job)
        engine = job.model_pass.key(model, job).get("engine")
        return self._mean(model.settings.public_id, precision, job.kind, engine)

    def trace_tokens(self, model: Model) -> float | None:
        """The mean length of the model's traces under its token limit."""
        limit = model.sampling["max_new_tokens"]
        template = digest(model.settings.template)
        finetune = model.settings.finetune
        taught = finetune.reply if finetune else None
        return self._mean(model.settings.public_id, taught, template, limit)

    @property
    def is_checked(self) -> bool:
        """Whether the check has been run on this hardware."""
        return bool(self._checks)

    def rate(self, name: str, shape: Shape) -> float:
        """A rate as overridden, as checked nearest a shape, or as stated."""
        if f"costs.{name}" in self.overridden or not self._checks:
            return getattr(self.costs, name)
        size = block_parameters(shape)
        nearest = min(self._checks, key=lambda c: abs(np.log(c["parameters"] / size)))
        return nearest[name]
