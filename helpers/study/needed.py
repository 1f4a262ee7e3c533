"""Which entries of the store something reads, and what stands in the way of a proof."""

from contextlib import suppress
from pathlib import Path

from helpers.config import choices, load_config
from helpers.errors import StudyError
from helpers.files import read_record
from helpers.jobs.awaited import awaited
from helpers.jobs.needs import model_jobs
from helpers.layout import MANIFEST, result_folders
from helpers.results.manifest import Manifest
from helpers.settings import Config
from helpers.store import entries
from helpers.study.costs import Planner
from helpers.study.status import last_overrides


class Needed:
    """The entries behind any result, and those that any study would read.

    Attributes:
        names: Those entries.
        unreadable: A line for each study, task file, pin or receipt that could not be
            read. While there is one, `names` may lack something.
    """

    def __init__(self, config: Config) -> None:
        self.names: set[str] = set()
        self.unreadable: list[str] = []
        self._unplaced: list[dict] = []  # what is known of the specs of some jobs
        self._check_records(config)
        if self.unreadable:  # to go on would remove a damaged pin, and so the evidence
            return
        self.names.update(awaited(config.store))
        for study in config.layout.with_results():
            for folder in result_folders(study.results):
                with suppress(FileNotFoundError):
                    self.names.update(Manifest.read(folder).inputs)

        places = [f"root={config.root}", f"datasets={config.datasets}"]
        runs = {"this command": config.overrides}
        if last := last_overrides(config.layout):
            runs["the latest run"] = [*last, *places]
        for name in choices(config.project, "study"):
            runs[f"the study {name}"] = [*places, f"study={name}"]
        for what, overrides in runs.items():
            try:
                self._add_reads(
                    load_config([*overrides, "stage=all", "rehearse=false"])
                )
            except StudyError as error:
                self.unreadable.append(f"{what}: {error}")
        self._add_unplaced(config.store)

    def _check_records(self, config: Config) -> None:
        records = [*config.store.glob("pins/*.json"), *config.store.glob("*/*/*.json")]
        records += config.layout.runs.glob(config.layout.last_run.name)
        for study in config.layout.with_results():
            records += study.results.glob(f"*/*/{MANIFEST}")
        for path in sorted(records):
            try:
                read_record(path)
            except (StudyError, OSError) as error:
                self.unreadable.append(str(error))

    def _add_reads(self, config: Config) -> None:
        for task in config.tasks.values():
            if task.path and not task.path.exists():
                raise StudyError(f"{task.path} does not exist.")
        planner = Planner(config)
        for name, model in config.models.items():
            for job in model_jobs(config, name):
                stored = planner.stored(name, job)
                if stored is None:
                    # With no pin of the model, or no dataset, the entry has no name.
                    if planner.selections.at_hand(job.task):
                        self._unplaced.append({"model": model.public_id})
                elif entry := stored.entry(job):
                    self.names.add(entry.name)
                else:  # it may have been made from another engine's traces
                    self._unplaced.append(stored.spec(job))

    def _add_unplaced(self, store: Path) -> None:
        """Keep whatever could belong to a job whose entry cannot be named here."""
        for entry in entries(store, "states"):
            if any(part.items() <= entry.spec.items() for part in self._unplaced):
                self.names.add(entry.name)
