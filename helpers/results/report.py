"""Runs `notebooks/report/`, whose labelled cells are the paper's figures and tables."""

import base64
import json
import os
import re

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from helpers.errors import StudyError
from helpers.kernel import kernel_options
from helpers.settings import Config

OVERRIDES = "STUDY_PAPER"  # the variable that tells the paper which settings to use
VECTOR = "STUDY_VECTOR"  # if this variable is set, figures are drawn as PDF
# Venues refuse the Type 3 fonts that matplotlib would otherwise embed.
DRAW_PDF = """
import matplotlib
%config InlineBackend.figure_formats = ["pdf"]
%matplotlib inline
matplotlib.rcParams["pdf.fonttype"] = 42
"""


def run_report(config: Config) -> dict[str, nbformat.NotebookNode]:
    """Run every report notebook on the tables as they are now, and return each."""
    paths = sorted((config.project / "notebooks" / "report").glob("*.ipynb"))
    notebooks = {path.name: nbformat.read(path, 4) for path in paths}
    # One kernel runs them all, which fills in the outputs of their own cells.
    joined = nbformat.v4.new_notebook()
    joined.cells = [cell for notebook in notebooks.values() for cell in notebook.cells]
    if os.environ.get(VECTOR):
        joined.cells.insert(0, nbformat.v4.new_code_cell(DRAW_PDF))
    environment = {**os.environ, OVERRIDES: json.dumps(config.overrides)}
    try:
        with kernel_options() as options:
            client = NotebookClient(joined, record_timing=False, **options)
            client.execute(cwd=config.project, env=environment)
    except CellExecutionError as error:
        raise StudyError(
            f"A cell of notebooks/report/ failed with {error.ename}: {error.evalue}"
        ) from error
    for cell in joined.cells:
        if "outputs" in cell:  # warnings can hold local paths
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
    return notebooks


def figures(notebooks: dict[str, nbformat.NotebookNode]) -> dict[str, bytes]:
    """Collect the image of each cell labelled `fig-NAME`, as `NAME.png`."""
    found = {}
    for cell in (cell for notebook in notebooks.values() for cell in notebook.cells):
        if label := re.search(r"^#\| label: fig-([\w-]+)", cell.source, re.MULTILINE):
            for output in cell.get("outputs", []):
                if png := output.get("data", {}).get("image/png"):
                    found[f"{label[1].replace('-', '_')}.png"] = base64.b64decode(png)
    return found
