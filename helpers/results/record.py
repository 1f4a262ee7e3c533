"""Gathers what one notebook read and found, and writes it with its manifest."""

import time

import pandas as pd

from helpers.models.architectures import block_parameters
from helpers.models.model import Model
from helpers.results.currency import keep_local_paths
from helpers.results.evidence import Evidence, evidence_table, reasons, require_measures
from helpers.results.manifest import About, Input, Manifest
from helpers.results.tables import csv_bytes, write_results
from helpers.results.variants import keep_replaced
from helpers.store import Entry


class Record:
    """The results of one notebook on one model, until they are written.

    Attributes:
        claims: The rules that this notebook gives evidence for.
        tables: The result tables, by name.
        tasks: The store entry of each task's problems.
        used: How many problems of each task were probed.
        inputs: What the manifest says of each store entry that was read.
    """

    def __init__(self, notebook: str, model: Model) -> None:
        self.notebook = notebook
        self.model = model
        self.claims = {
            name: claim
            for name, claim in model.config.verdicts.items()
            if claim.notebook == notebook
        }
        self.tables: dict[str, pd.DataFrame] = {}
        self.tasks: dict[str, str] = {}
        self.used: dict[str, int] = {}
        self.inputs: dict[str, Input] = {}
        self._start = time.perf_counter()

    def add_task(self, task: str, entry: Entry) -> None:
        """Note the stored problems of a task."""
        self.tasks[task] = entry.name
        self.inputs[entry.name] = Input.of(entry, entry.name)

    def add_count(self, task: str, count: int) -> None:
        """Note how many problems of a task were probed."""
        self.used[task] = count

    def add_input(self, entry: Entry, source: Entry | None) -> None:
        """Note an entry that was made from an earlier input, or from none."""
        task = self.inputs[source.name].task if source else None
        self.inputs[entry.name] = Input.of(entry, task)

    def _about_model(self) -> About:
        model = self.model
        shape = model.shape
        return About(
            label=model.label,
            id=model.settings.public_id,
            revision=model.checkpoint.revision,
            parameters=block_parameters(shape) + shape.vocab * shape.hidden,
            blocks=shape.blocks,
            layers=model.layers,
            base=model.settings.base,
            training=model.settings.training,
            reasoning=model.settings.reasoning,
            precision=model.settings.precision,
        )

    def write(self, evidence: Evidence) -> None:
        """Write the tables, the evidence and the manifest under `results/`."""
        config = self.model.config
        require_measures(evidence, self.claims)
        manifest = Manifest.begin(config, self.notebook, self.model.name)
        manifest.about = self._about_model()
        manifest.seconds = round(time.perf_counter() - self._start, 1)
        manifest.tasks = self.tasks
        manifest.used = self.used
        manifest.inputs = self.inputs
        manifest.rules = {name: claim.digest for name, claim in self.claims.items()}
        manifest.unmeasured = reasons(evidence)
        if self.model.finetuned:
            manifest.finetuning = self.model.finetuned.about()

        tables = {**self.tables, "evidence": evidence_table(evidence)}
        folder = config.layout.result(self.notebook, self.model.name)
        as_stored = {name: csv_bytes(table) for name, table in tables.items()}
        keep_replaced(config.layout, folder, as_stored)
        write_results(folder, tables, manifest)
        keep_local_paths(config, folder)
