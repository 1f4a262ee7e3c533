"""Where each file of a study goes. docs/formats.md draws the same tree."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

MANIFEST = "manifest.json"
EXECUTED = "notebook.ipynb"
ALL_MODELS = "all"  # in place of a model, for a notebook that gathers them
MAIN = "main"  # as a variant, the study's own results
VARIANT_MARK = "--"


class ResultName(NamedTuple):
    """The three parts of `results/<study>/<notebook>/<model>/`."""

    study: str
    notebook: str
    model: str

    @classmethod
    def of(cls, folder: Path) -> "ResultName":
        return cls(*folder.parts[-3:])


def result_folders(results: Path) -> list[Path]:
    """The folder of each notebook and model under one study's results."""
    return sorted(results.glob("*/*/"))


@dataclass(frozen=True)
class Layout:
    """The folders of one study, or of one variant of it, under a root."""

    project: Path
    root: Path
    study: str
    variant: str | None = None

    @property
    def name(self) -> str:
        """The name of the study, and of its variant if this is one."""
        if self.variant in (None, MAIN):
            return self.study
        return f"{self.study}{VARIANT_MARK}{self.variant}"

    def of_study(self, study: str) -> "Layout":
        """The layout of another study under the same root and variant."""
        return replace(self, study=study)

    def with_results(self) -> list["Layout"]:
        """The layout of every study and variant that has results under this root."""
        found = []
        for folder in sorted(self.results.parent.glob("*/")):
            study, _, variant = folder.name.partition(VARIANT_MARK)
            found.append(replace(self, study=study, variant=variant or None))
        return found

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def runs(self) -> Path:
        """Logs and notes that belong to this machine, and are never released."""
        return self.root / "runs"

    @property
    def last_run(self) -> Path:
        """The overrides of the latest run, for commands that are given none."""
        return self.runs / "last.json"

    @property
    def logs(self) -> Path:
        return self.runs / self.study

    @property
    def log(self) -> Path:
        """The log that every run of the study adds to."""
        return self.logs / "study.log"

    @property
    def results(self) -> Path:
        return self.root / "results" / self.name

    def result(self, notebook: str, model: str) -> Path:
        """The folder of one notebook's tables on one model."""
        return self.results / notebook / model

    def local_note(self, folder: Path) -> Path:
        """The file with the local paths that a result's manifest leaves out."""
        return self.runs / "places" / f"{'.'.join(ResultName.of(folder))}.json"

    @property
    def replaced(self) -> Path:
        """Copies of the tables that a later run changed."""
        return self.root / "replaced" / self.name

    @property
    def release(self) -> Path:
        return self.root / "release" / self.name

    @property
    def figures(self) -> Path:
        """The project's `figures/`, unless the results are kept elsewhere."""
        home = self.project if self.root == self.project / "data" else self.root
        return home / "figures" / self.name
