"""Finds the working copy that holds `params/` and the notebooks, or lays one out."""

import shutil
from pathlib import Path

from helpers.errors import StudyError

PACKAGE = Path(__file__).parent
# A wheel carries these files inside the package; a checkout has them beside it.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent
CALIBRATION = TEMPLATE / "data" / "calibration"
PAPER = ("paper.qmd", "supplement.qmd", "_quarto.yml", "prose.lua", "references.bib")
FILES = ("params", "notebooks", *PAPER)


def find_project() -> Path:
    """The nearest folder upwards with `params/config.yaml`, or else the template."""
    here = Path.cwd()
    for folder in here, *here.parents:
        if (folder / "params" / "config.yaml").exists():
            return folder
    return TEMPLATE


def require_working_copy() -> None:
    """Stop before anything is written inside an installed package."""
    if find_project() == PACKAGE / "template":
        raise StudyError("No study here. Make one with `study init DIR` and enter it.")


def init(folder: Path) -> None:
    """Copy the settings, notebooks and paper into `folder`, overwriting nothing."""
    for name in FILES:
        if (folder / name).exists():
            raise StudyError(f"{folder / name} already exists. Nothing was copied.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        if (source := TEMPLATE / name).is_dir():
            shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns(".*"))
        else:
            shutil.copyfile(source, folder / name)
