"""How often each verdict rule is right, on made-up studies of the planned sizes.

Run with `python benchmarks/error_rates.py REPEATS`. It adds to
data/calibration/verdicts.csv, which the paper shows, and goes on where it stopped. If a
rule has changed, it starts afresh.
"""

import sys
from tempfile import TemporaryDirectory

import pandas as pd
from worlds import WORLDS, judged

from helpers.config import load_config
from helpers.files import write_atomically
from helpers.project import TEMPLATE
from helpers.results.tables import csv_bytes

PATH = TEMPLATE / "data" / "calibration" / "verdicts.csv"
COLUMNS = ["repeat", "world", "claim", "rule", "holds", "verdict", "reason", "numbers"]


def finished() -> pd.DataFrame:
    """Read the verdicts so far, unless they were given by other rules."""
    if PATH.exists():
        table = pd.read_csv(PATH, keep_default_na=False)
        rules = {name: claim.digest for name, claim in load_config().verdicts.items()}
        if dict(zip(table.claim, table.rule, strict=True)) == rules:
            return table
    return pd.DataFrame(columns=COLUMNS)


if __name__ == "__main__":
    table = finished()
    for repeat in range(int(sys.argv[1])):
        with TemporaryDirectory() as root:
            for world in WORLDS:
                if ((table["repeat"] == repeat) & (table.world == world)).any():
                    continue
                table = pd.concat([table, judged(world, repeat, root)])[COLUMNS]
                write_atomically(PATH, csv_bytes(table))
                print(f"Repeat {repeat} of the world {world} is done.", flush=True)
    print(pd.crosstab(table.claim.values, [table.holds.values, table.verdict.values]))
