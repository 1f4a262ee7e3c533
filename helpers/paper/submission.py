"""`study paper --latex`: the paper as an archive that a venue can compile."""

import io
import json
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from helpers.errors import StudyError
from helpers.files import write_atomically
from helpers.paper.markdown import text
from helpers.paper.render import quarto, shown_config
from helpers.results.report import VECTOR
from helpers.settings import Author, Config

TEMPLATE = Path(__file__).with_name("template.tex")
ANONYMOUS = Author(name="Anonymous authors")
VENUE_FILES = (".sty", ".bst", ".cls", ".tex")


def _raw(name: str) -> str:
    """Pass a name that the settings have checked to LaTeX as it is."""
    return f"`{name}`{{=latex}}"


def _metadata(config: Config) -> dict[str, object]:
    settings = config.submission
    authors = [
        {key: text(value) for key, value in author.model_dump().items() if value}
        for author in settings.authors or [ANONYMOUS]
    ]
    return {
        "template": str(TEMPLATE),
        "cite-method": "natbib",
        "fig-pos": "H",  # a float beside a longtable can run off the page
        "signed": authors,
        "venue-style": settings.style is not None and _raw(settings.style),
        "venue-options": [_raw(option) for option in settings.options],
        "venue-bibliography": _raw(settings.bibliography_style),
    }


def _venue_files(config: Config) -> dict[str, bytes]:
    """Read the files of `venue/` that LaTeX can load, if a style is named."""
    if (style := config.submission.style) is None:
        return {}
    folder = config.project / "venue"
    if not (folder / f"{style}.sty").is_file():
        raise StudyError(f"submission.style needs the file {folder / style}.sty.")
    paths = sorted(path for path in folder.iterdir() if path.suffix in VENUE_FILES)
    return {path.name: path.read_bytes() for path in paths}


def _with_figures(source: str, folder: Path) -> tuple[str, dict[str, bytes]]:
    """Move each figure to `figures/`, under the name of its label."""
    figures = {}

    def moved(found: re.Match) -> str:
        label = re.sub(r"^.*?fig-|-output-\d+", "", Path(found[2]).name)
        figures[f"figures/{label}"] = (folder / found[2]).read_bytes()
        return f"{found[1]}{{figures/{label}}}"

    return re.sub(r"(\\includegraphics(?:\[.*?\])?)\{(.*?)\}", moved, source), figures


def submit(overrides: list[str]) -> Path:
    """Write `_output/submission.zip`, and return its path."""
    config = shown_config(overrides)
    files = _venue_files(config)
    with TemporaryDirectory() as scratch:
        metadata = Path(scratch, "metadata.yml")
        metadata.write_text(json.dumps(_metadata(config)))
        arguments = ["paper.qmd", "--to", "latex", "--metadata-file", str(metadata)]
        quarto(config, *arguments, environment={VECTOR: "1"})

    output = config.project / "_output"
    source = (output / "paper.tex").read_text(encoding="utf-8")
    if unresolved := re.findall(r"\?@[\w-]+", source):
        raise StudyError(f"The paper shows {', '.join(sorted(set(unresolved)))}.")
    source, figures = _with_figures(source, output)
    files.update(figures)
    files["paper.tex"] = source.encode()
    files["references.bib"] = (config.project / "references.bib").read_bytes()

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name, data in files.items():  # with no time or owner
            members.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    write_atomically(output / "submission.zip", archive.getvalue())
    return output / "submission.zip"
