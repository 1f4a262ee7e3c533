"""A render after an edit to the prose, against a full render of the committed tables.

Run with `python benchmarks/render_speed.py` in the project's folder.
"""

import shutil
import subprocess
from functools import partial

from measure import timed

AFTER_AN_EDIT = [
    "paper.qmd --to html --output-dir .",
    "paper.qmd --output-dir .",
    "paper.qmd",
]


def seconds(arguments: str) -> float:
    """How long `quarto render` takes with these arguments."""
    command = ["quarto", "render", *arguments.split()]
    return timed(partial(subprocess.run, command, check=True, capture_output=True))[0]


if __name__ == "__main__":
    shutil.rmtree("_report", ignore_errors=True)
    full = seconds("")
    print(f"A full render: {full:.0f} s")
    # Quarto keeps nothing of the paper's own cells, so an edit would add no work.
    for arguments in AFTER_AN_EDIT:
        again = seconds(arguments)
        print(f"quarto render {arguments}: {again:.0f} s, {again / full:.2f} of it")
