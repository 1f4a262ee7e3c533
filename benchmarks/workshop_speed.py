"""The workshop's probes against their first release, in time and in scores.

Run with `python benchmarks/workshop_speed.py`, in a git checkout.
"""

import json
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import timed
from probe_speed import CURVATURE, problems

from helpers.probes.targets import depth_target
from helpers.probes.workshop import Recipe, workshop_fits

RELEASE = "77a51d3"
CHECKOUT = Path(__file__).parents[1]
RECIPES = [Recipe("euclidean", "raw"), Recipe("poincare", "normalised")]


def one_layer() -> dict[str, float]:
    """Fit both probes on one layer as notebook 0 does, and give time and scores."""
    states, depth = problems(1000)
    target = depth_target(depth)
    options = {"dim": 5, "curvature": CURVATURE, "seeds": 5, "folds": 5}
    workshop_fits(states[:50], depth_target(depth[:50]), RECIPES[0], **options)  # warm
    seconds, tables = timed(
        lambda: [workshop_fits(states, target, one, **options) for one in RECIPES]
    )
    scores = {table.geometry[0]: table.spearman.mean() for table in tables}
    return {"seconds": seconds / sum(map(len, tables)), **scores}


def with_helpers_of(folder: Path) -> dict[str, float]:
    """Run `one_layer` in a new process, which imports `helpers` from a folder."""
    printed = subprocess.check_output(
        [sys.executable, __file__, "--one-layer"],
        env=os.environ | {"PYTHONPATH": str(folder)},
    )
    return json.loads(printed)


def compare() -> None:
    """Print both versions' figures, and the ratio of their times."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        released = with_helpers_of(Path(folder))
    ours = with_helpers_of(CHECKOUT)
    for name, found in (RELEASE, released), ("this checkout", ours):
        print(
            f"{name}: {found['seconds']:.3f} s a fit, Spearman "
            f"{found['euclidean']:.4f} flat and {found['poincare']:.4f} curved"
        )
    print(f"{released['seconds'] / ours['seconds']:.1f} times as fast")


if __name__ == "__main__":
    if "--one-layer" in sys.argv:
        print(json.dumps(one_layer()))
    else:
        compare()
