"""Exports a study: its tables, figures, task metadata and a bundle."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from helpers.config import load_config
from helpers.errors import StudyError
from helpers.files import write_atomically
from helpers.layout import ALL_MODELS
from helpers.results.bundle import write_bundle
from helpers.results.manifest import Manifest
from helpers.results.report import figures, run_report
from helpers.results.tables import Results, csv_bytes, write_results
from helpers.results.verify import sources
from helpers.store import Entry
from helpers.tasks.selection import Selection

PRINTED = ["label", "problems", "task", "target", "pool", "geometry", "spearman"]
PRINTED += ["spearman_low", "spearman_high", "gap", "gap_low", "gap_high"]


def spreadsheet_bytes(table: pd.DataFrame) -> bytes:
    """CSV in which a spreadsheet takes no text for a formula."""

    def as_text(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
        return f"'{cell}" if is_formula else cell

    return csv_bytes(table.map(as_text))


class Release:
    """Gathers every model's results. Exports go under `release/<study>/`."""

    def __init__(
        self, notebook: str, study: str, overrides: Iterable[str] = ()
    ) -> None:
        self.notebook = notebook
        self.config = config = load_config([*overrides, f"study={study}"])
        self.results = Results([config.layout.results], config.rehearse)
        if not self.results.manifests:
            raise StudyError(f"No results yet. Run `study run study={study}` first.")
        self.folder = config.layout.release
        self.inputs = {
            name: about
            for manifest in self.results.manifests.values()
            for name, about in manifest.inputs.items()
        }

    def tables(self, topics: dict[str, str]) -> pd.DataFrame:
        """Export each topic's table whole as CSV, and its last-block rows as LaTeX."""
        rows = []
        for topic, name in topics.items():
            table = self.results.table(name, take="noted")
            path = self.folder / "tables" / topic
            rows.append({"topic": topic, "rows": len(table) or "not run"})
            if table.empty:
                for suffix in ".csv", ".tex":
                    path.with_suffix(suffix).unlink(missing_ok=True)
                continue
            write_atomically(path.with_suffix(".csv"), spreadsheet_bytes(table))
            if "layer" in table:
                table = table[table.layer == table.final]
            if "representation" in table:
                table = table[table.representation == "model"]
            latex = table.filter(PRINTED).to_latex(
                index=False, escape=True, float_format="%.3f"
            )
            write_atomically(path.with_suffix(".tex"), latex.encode())
        return pd.DataFrame(rows)

    def layer_sets(self) -> pd.DataFrame:
        """Each model's revision and the blocks that were read."""
        table = self.results.models[["model", "id", "revision", "blocks", "layers"]]
        write_atomically(self.folder / "layer_sets.csv", spreadsheet_bytes(table))
        return table

    def _tasks(self) -> dict[str, str]:
        manifests = self.results.manifests.values()
        return {task: name for m in manifests for task, name in m.tasks.items()}

    def _credit(self, entry: str) -> str | None:
        return self.inputs[entry].spec["task"]["credit"]

    def task_metadata(self) -> pd.DataFrame:
        """Depths and proof graphs, for each task whose file gives a `credit`."""
        rows = []
        notices = []
        for task, name in self._tasks().items():
            credit = self._credit(name)
            folder = self.config.store / name
            if not credit:
                status = "withheld"
            elif not folder.exists():
                status = "absent here"
            else:
                status = "released"
                selection = Selection.open(Entry.open(folder))
                problems = {p.id: p for p in selection.depth + selection.graphs}
                lines = "".join(f"{p.to_json()}\n" for p in problems.values())
                path = self.folder / "tasks" / f"{task}.jsonl"
                write_atomically(path, lines.encode())
                notices.append(
                    f"{task}: {credit} Depths and graphs are derived from it.\n"
                )
            rows.append({"task": task, "status": status, "credit": credit or ""})
        write_atomically(
            self.folder / "tasks" / "NOTICE.txt", "".join(notices).encode()
        )
        return pd.DataFrame(rows)

    def _write_figures(self) -> dict[str, dict[str, str]]:
        """Save each figure of the report notebooks, and remove any other."""
        drawn = figures(run_report(self.config))
        for path in self.config.layout.figures.glob("*.png"):
            if path.name not in drawn:
                path.unlink()
        return {
            name: {"digest": write_atomically(self.config.layout.figures / name, png)}
            for name, png in drawn.items()
        }

    def finish(self, tables: dict[str, pd.DataFrame]) -> None:
        """Write tables over all models, the figures, and their manifest."""
        config = self.config
        manifest = Manifest.begin(config, self.notebook, None)
        manifest.figures = self._write_figures()
        manifest.sources = sources(config.layout.results)
        write_results(config.layout.result(self.notebook, ALL_MODELS), tables, manifest)

    def _bundled(self, activations: bool) -> list[Path]:
        """Store entries. With activations the fits stay out, to be made afresh."""
        kinds = ("problems", "traces", "states" if activations else "fits")
        return [
            self.config.store / name
            for name, about in self.inputs.items()
            if name.startswith(kinds) and (not about.task or self._credit(about.task))
        ]

    def bundle(self) -> pd.Series:
        """A tar file laid out as a `root`, with SHA256SUMS inside and beside it."""
        layout = self.config.layout
        activations = self.config.study.activations
        folders = [layout.results, layout.store / "pins", *self._bundled(activations)]
        folders += [self.folder / "tables", self.folder / "tasks"]
        path = self.folder / ("bundle-activations.tar" if activations else "bundle.tar")
        count = write_bundle(path, layout.root, folders)
        size = round(path.stat().st_size / 1e6, 1)
        return pd.Series({"file": path.name, "files": count, "megabytes": size})
