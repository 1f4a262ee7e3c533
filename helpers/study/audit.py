"""`study audit`: the audit of saved activations, in plain words."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from helpers.analysis.activations import POOLS, Activations
from helpers.analysis.audit import audit
from helpers.analysis.layers import layer_scores
from helpers.analysis.spread import predicted_score, spread
from helpers.config import load_config
from helpers.errors import StudyError, unknown
from helpers.probes.targets import groups_needed
from helpers.redaction import printable
from helpers.tasks.graphs import digraph
from helpers.tasks.load import load
from helpers.tasks.problem import groups_of

QUESTIONS = {
    "signal": "Can the target be read from the states at all?",
    "beyond_length": "Is depth read better than from length alone?",
    "workshop_gap": "Does the workshop's hyperbolic probe lead its Euclidean one?",
    "conditioning": "Is that lead gone once both probes share a front end?",
    "rescaling": "Is it gone once the Euclidean probe's states are rescaled?",
    "structure": "Do the states say which statements are near each other?",
    "curvature": "Does a curved probe fit them better than the best flat one?",
}


@dataclass
class Problems:
    """What a task file says of the rows.

    Attributes:
        target: A depth for each row (nan if it has none), or a graph for each problem.
        groups: The group of each depth or graph.
        texts: The text of each row.
        notes: What the reader left out.
    """

    target: Any
    groups: np.ndarray | None = None
    texts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_depths(self) -> bool:
        return isinstance(self.target, np.ndarray)


def read_problems(file: Path | str, task: str, target: str) -> Problems:
    """The depths or the graphs of a task file, in its own order."""
    if target not in ("depth", "graphs"):
        raise unknown("target", target, ["depth", "graphs"])
    config = load_config([f"task={task}"])
    settings = config.tasks[task].model_copy(update={"path": Path(file).expanduser()})
    reading = load(settings, config.datasets, count=1)
    problems = reading.problems
    truth: Any = np.array([problem.depth for problem in problems], float)
    texts = [problem.prompt for problem in problems]
    if target == "graphs":
        problems = [problem for problem in problems if problem.nodes]
        truth = [digraph(problem) for problem in problems]
        texts = [node for problem in problems for node in problem.nodes]
    if not texts or (target == "depth" and np.isnan(truth).all()):
        raise StudyError(f"No problem of {file} has {target}.")
    return Problems(truth, np.array(groups_of(problems)), texts, list(reading.notes()))


class SavedStates:
    """A file of activations with its problems, ready to audit.

    Args:
        path: A file or a folder of activations.
        task_file: The problems, in the same order. Without it, the depths must be saved
            beside the states.
        task: The layout of that file.
        target: `depth` if a row is a problem, and `graphs` if it is a node.
        array: The name of the states, if several arrays could be them.
        layer: The layer to audit, by default the last.
        pool: One of `padded`, `mean`, `last` and `thinking`, for per-token states.

    Attributes:
        pools: The pools to audit, the main one first, or only None for pooled states.
    """

    def __init__(
        self,
        path: Path | str,
        task_file: Path | str | None = None,
        task: str = "custom",
        target: str = "depth",
        array: str | None = None,
        layer: object = None,
        pool: str | None = None,
    ) -> None:
        if target != "depth" and not task_file:
            raise StudyError(f"The target {target!r} needs a task file.")
        problems = read_problems(task_file, task, target) if task_file else None
        rows = len(problems.texts) if problems else None
        markers = load_config().markers
        self.file = Activations(path, rows, array, pool is not None, markers)
        self.problems = problems or Problems(self._saved_depths())
        if problems and problems.has_depths and len(self.file.depths or ()) == rows:
            differs = np.abs(self._saved_depths() - problems.target) > 0
            if differs.any():
                raise StudyError(
                    f"{path} and {task_file} give row {differs.argmax()} different "
                    "depths, so they are not the same problems in the same order."
                )
        self.layer = self.file.layer(layer)
        self.pools: list = [pool] if pool or not self.file.pools else self.file.pools

    def _saved_depths(self) -> np.ndarray:
        try:
            return np.array(self.file.depths, float).reshape(self.file.rows)
        except (TypeError, ValueError):
            raise StudyError(
                f"The depths in {self.file.path} are not one number for each row."
            ) from None

    def usable(self, pool: str | None) -> np.ndarray:
        """Which rows have a state under a pool, and a depth if that is the target."""
        if self.problems.has_depths:
            return self.file.has(pool) & np.isfinite(self.problems.target)
        return self.file.has(pool)

    def arguments(self, pool: str | None, layer: str | None = None) -> dict[str, Any]:
        """The `states`, `target`, `groups` and `lengths` of the usable rows."""
        layer = layer or self.layer
        problems = self.problems
        states = self.file.states(layer, pool)
        if not problems.has_depths:
            return {
                "states": states,
                "target": problems.target,
                "groups": problems.groups,
            }
        lengths = self.file.lengths(layer)
        if lengths is None and problems.texts:
            lengths = np.array([(len(t.split()), len(t)) for t in problems.texts])
        usable = self.usable(pool)
        whole = {
            "states": states,
            "target": problems.target,
            "groups": problems.groups,
            "lengths": lengths,
        }
        return {k: None if v is None else v[usable] for k, v in whole.items()}

    def audit(self, pool: str | None = None, **sizes: int) -> pd.DataFrame:
        """The answers of `helpers.audit`, by default under the main pool."""
        return audit(**self.arguments(pool or self.pools[0]), **sizes)

    def by_layer(self, folds: int = 5) -> pd.DataFrame:
        """Both of the workshop's scores and the spread at every layer."""
        if not self.problems.has_depths:
            raise StudyError("Scores by layer are of depth, and not of graphs.")
        pool = self.pools[0]
        own = self.arguments(pool)
        layers = (
            (int(layer), self.arguments(pool, layer)["states"])
            for layer in tqdm(self.file.layers, "layers", leave=False)
        )
        table = layer_scores(layers, own["target"], own["groups"], folds=folds)
        return table.assign(label=self.file.path.name)

    def describe(self, pool: str | None) -> str:
        """Say which array, layer and pool are read."""
        file = self.file
        own = self.arguments(pool)
        states = own["states"]
        array = f"the array {file.array}" if file.array else "its one array"
        layer = f"layer {self.layer} (it has {len(file.layers)})"
        how = f"the pool `{pool}`, {POOLS[pool]}" if pool else "pooled as it was saved"
        lines = [
            f"{file.path}: {array}, {layer}, {how}.",
            f"That is {len(states)} rows of width {states.shape[1]}.",
            *self.problems.notes,
        ]
        if self.problems.has_depths and len(states):
            lines[1] += (
                f" Their spread is {spread(states, own['target']):.3g}, from which the "
                "frozen curve predicts that the workshop's Euclidean probe scores "
                f"{predicted_score(states, own['target']):.2f} if they hold depth."
            )
        return printable("\n".join(lines))


def in_words(answers: pd.DataFrame) -> str:
    """A line for each question, with its answer and the number behind that."""
    lines = []
    for name, row in answers.iterrows():
        why = [row.reason] if row.reason else []
        if pd.notna(row.estimate):
            why.insert(0, f"{row.estimate:z.3f} [{row.low:z.3f}, {row.high:z.3f}]")
        question = QUESTIONS[str(name)]
        lines.append(f"  {question:<62}{row.answer} ({name}: {'; '.join(why)})")
    return "\n".join(lines)


def report(saved: SavedStates, seeds: int, folds: int) -> pd.DataFrame:
    """Print the audit of each pool as it is done, and return that of the main one."""
    tables: list[pd.DataFrame] = []
    for pool in saved.pools:
        if tables and saved.file.has(pool).sum() < groups_needed(folds):
            print(f"Too few problems have a token in the pool `{pool}` to audit it.\n")
            continue
        print(saved.describe(pool), flush=True)
        try:
            tables.append(saved.audit(pool, seeds=seeds, folds=folds))
        except StudyError as error:
            if not tables:
                raise
            print(f"  It cannot be audited. {error}\n")  # the main pool has its answers
        else:
            print(in_words(tables[-1]), end="\n\n", flush=True)
    return tables[0]
