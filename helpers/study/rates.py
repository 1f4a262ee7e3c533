"""The speeds and trace lengths that have been measured, for `study plan`."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from helpers.files import Damaged, digest, read_pin, read_record, write_record
from helpers.models.configured import ConfiguredModel
from helpers.passes.base import Job
from helpers.settings import Config, Shape
from helpers.store import Entry


def keep_rates(store: Path, hardware: str, shape: Shape, **rates: float) -> None:
    """Store the `teraflops` and `block_milliseconds` that were measured at a shape."""
    record = {"hardware": hardware, "parameters": shape.block_parameters}
    write_record(store / "pins" / f"rates-{digest(record)[:20]}.json", record | rates)


class Measurements:
    """What the store's receipts and benchmarks/gpu_check.py have recorded."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.hardware = config.costs.hardware
        self._totals: dict[tuple, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for kind in "traces", "states":
            for path in config.store.glob(f"{kind}/*/spec.json"):
                with suppress(Damaged):  # the run that needs it reports and repairs it
                    self._count(Entry.open(path.parent))
        self._checks = []
        for path in config.store.glob("pins/rates-*.json"):
            with suppress(Damaged):
                if self.hardware in (record := read_record(path))["hardware"]:
                    self._checks.append(record)

    def _count(self, entry: Entry) -> None:
        spec = entry.spec
        for receipt in entry.receipts():
            timed = receipt.get("generated", receipt["tokens"])
            if self.hardware in receipt["hardware"] and timed:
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
        name = spec["weights"].replace("/", "-")
        about = read_pin(self.config.store / "pins" / f"{name}.json")
        return about["spec"]["reply"] if about else "unknown"

    def _mean(self, *key: object) -> float | None:
        total, count = self._totals[key]
        return total / count if count else None

    def token_seconds(self, model: ConfiguredModel, job: Job) -> float | None:
        """Return the measured seconds for a token of this kind of job."""
        key = job.model_pass.key(model, job)
        precision = key.get("precision", job.precision or model.settings.precision)
        id = model.settings.public_id
        return self._mean(id, precision, job.kind, key.get("engine"))

    def trace_tokens(self, model: ConfiguredModel) -> float | None:
        """Return the mean length of the model's traces under its token limit."""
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
        """Give a rate as overridden, as checked nearest a shape, or as stated."""
        is_overridden = any(f"costs.{name}=" in o for o in self.config.overrides)
        if is_overridden or not self._checks:
            return getattr(self.config.costs, name)
        size = shape.block_parameters
        return min(self._checks, key=lambda c: abs(np.log(c["parameters"] / size)))[
            name
        ]
