"""`study paper`: Quarto, with a check of the tables before and of the pages after."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

from helpers.config import load_config
from helpers.errors import StudyError, unknown
from helpers.files import digest, file_digest, write_atomically
from helpers.layout import MAIN
from helpers.paper.content import paper_config
from helpers.project import CALIBRATION, PACKAGE
from helpers.results.report import OVERRIDES, VECTOR, run_report
from helpers.results.variants import with_variant
from helpers.results.verify import require_current
from helpers.settings import Config


def faults(html: str) -> list[str]:
    """Find unresolved references, missing numbers and code that did not run."""
    visible = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", html)
    signs = r"\?@[\w-]+|\b[a-z]+\d{4}\w*\?|\b(?:nan|NaN|inf)\b|\{python\}"
    return re.findall(signs, visible)


def _check(config: Config) -> None:
    """Stop at a path that Quarto misreads, a rehearsal, or an unknown variant."""
    if found := re.search(r"\[.*\]|\{.*\}", str(config.project)):
        raise StudyError(
            f"Quarto takes the brackets in {found[0]} for a pattern, and cannot render "
            f"in {config.project}. Rename that folder. Nothing needs to run again."
        )
    if config.rehearse:
        raise StudyError("A rehearsal has random weights, and cannot go in the paper.")
    if config.variant and not any(study.results.exists() for study in config.shown):
        kept = [
            study.variant for study in config.layout.with_results() if study.variant
        ]
        raise unknown("variant", config.variant, [MAIN, *kept])


def _drawn_from(config: Config) -> str:
    """A hash of all that the figures and tables depend on."""
    paths = [
        *(path for study in config.quoted for path in study.results.glob("*/*/*")),
        *config.project.glob("params/**/*.yaml"),
        *config.project.glob("notebooks/report/*.ipynb"),
        *CALIBRATION.glob("*"),
        *PACKAGE.rglob("*.py"),
    ]
    files = {str(path): file_digest(path) for path in paths if path.is_file()}
    return digest([files, config.overrides, os.environ.get(VECTOR)])


def prepare() -> None:
    """Check the tables, and draw the figures into `_report/` unless they are there."""
    config = paper_config()
    _check(config)
    for study in config.quoted:
        require_current(config, study)
    folder = config.project / "_report"
    stamp = folder / _drawn_from(config)
    if stamp.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    for name, notebook in run_report(config).items():
        write_atomically(folder / name, nbformat.writes(notebook).encode())
    write_atomically(stamp, b"")


def shown_config(overrides: list[str]) -> Config:
    """Compose the settings of the paper that some overrides ask for."""
    config = load_config(overrides)
    trial, _ = with_variant(config)
    if trial.layout.results.exists():  # the overrides of a run show what that run wrote
        config = trial
    _check(config)
    return config


def quarto(
    config: Config, *arguments: str, environment: dict[str, str] | None = None
) -> None:
    """Run `quarto render` with this Python and these settings."""
    if not shutil.which("quarto"):
        raise StudyError("quarto is not on the path. Activate the environment first.")
    own = {
        OVERRIDES: json.dumps(config.overrides),
        "QUARTO_PYTHON": sys.executable,
        "JUPYTER_PREFER_ENV_PATH": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    done = subprocess.run(
        ["quarto", "render", *arguments],
        cwd=config.project,
        env=os.environ | own | (environment or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise StudyError(f"quarto render failed:\n{done.stderr[-3000:]}")


def render(overrides: list[str]) -> Path:
    """Render HTML and PDF, and return their folder."""
    config = shown_config(overrides)
    quarto(config)
    folder = config.project / "_output"
    for page in folder.glob("*.html"):
        if found := faults(page.read_text(encoding="utf-8")):
            raise StudyError(f"{page} shows {', '.join(sorted(set(found)))}.")
    return folder
