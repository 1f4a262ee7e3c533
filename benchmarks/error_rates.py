"""How often each verdict rule is right, on made-up studies.

Run with `python benchmarks/error_rates.py REPEATS`. It adds to
data/calibration/verdicts.csv, which the paper shows, and goes on where it stopped. If a
rule has changed, it starts afresh. Several copies can run at once.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import pandas as pd
from filelock import FileLock, Timeout
from worlds import WORLDS, judged

from helpers.config import load_config
from helpers.files import write_atomically
from helpers.project import CALIBRATION
from helpers.results.tables import csv_bytes

PATH = CALIBRATION / "verdicts.csv"
COLUMNS = ["repeat", "world", "claim", "rule", "holds", "verdict", "numbers"]
# Smaller than the plan's 1,000 problems, 500 graphs and five folds, to make many
# repeats affordable. Intervals are wider here, and more verdicts inconclusive.
SIZES = ["study.problems=400", "study.task_problems=60", "probe.folds=2"]


def lock(name: object) -> FileLock:
    """A lock that the copies of this script share."""
    return FileLock(Path(gettempdir(), f"error-rates-{name}.lock"))


def finished() -> pd.DataFrame:
    """Read the verdicts so far, unless they were given by other rules."""
    if PATH.exists():
        table = pd.read_csv(PATH, keep_default_na=False)
        rules = {name: claim.digest for name, claim in load_config().verdicts.items()}
        if dict(zip(table.claim, table.rule, strict=True)) == rules:
            return table
    return pd.DataFrame(columns=COLUMNS)


def add_repeat(repeat: int, root: Path) -> None:
    """Judge each world that a repeat lacks, unless that repeat is under way."""
    with suppress(Timeout), lock(repeat).acquire(blocking=False):
        table = finished()
        done = set(table.world[table["repeat"] == repeat])
        worlds = [world for world in WORLDS if world not in done]
        if not worlds:
            return
        found = [judged(world, repeat, root, SIZES)[COLUMNS] for world in worlds]
        shutil.rmtree(root / "store/fits")
        with lock("table"):
            table = pd.concat([finished(), *found]).sort_values("repeat", kind="stable")
            write_atomically(PATH, csv_bytes(table))
        print(f"Repeat {repeat} is done.", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as root:
        for repeat in range(int(sys.argv[1])):
            add_repeat(repeat, Path(root))
    table = finished()
    print(pd.crosstab(table.claim.values, [table.holds.values, table.verdict.values]))
