"""`study paper --latex`, on a short paper with one figure, table and citation."""

import re
import shutil
import subprocess
import zipfile

import pytest
from test_recipes import write_notebook

from helpers import StudyError
from helpers.paper.submission import TEMPLATE, submit
from helpers.project import TEMPLATE as PROJECT

PAPER = r"""---
title: Short
jupyter: python3
---

@fig-line and @tbl-rows follow @raj2026.

{{< embed _report/short.ipynb#fig-line >}}

{{< embed _report/short.ipynb#tbl-rows >}}

```{=latex}
\bibliography{references}
```
"""
FIGURE = """#| label: fig-line
#| fig-cap: A line.
import matplotlib.pyplot as plt
plt.plot([0, 1]);"""
TABLE = r"""#| label: tbl-rows
#| tbl-cap: Some rows.
import pandas as pd
from helpers.paper.cells import show
show(pd.DataFrame({"a": [r"\input{x} 5%"], "b": [-0.5]}), a="Model", b="Gap")"""


@pytest.mark.skipif(not shutil.which("quarto"), reason="quarto is not on the path")
def test_the_archive_holds_all_that_latex_needs(project, tmp_path):
    for path in project.glob("notebooks/report/*.ipynb"):
        path.unlink()
    write_notebook(project / "notebooks/report/short.ipynb", FIGURE, TABLE)
    (project / "paper.qmd").write_text(PAPER)
    (project / "venue").mkdir()
    (project / "venue/my_venue.sty").write_text(
        r"\DeclareOption{final}{}\ProcessOptions"
    )
    (project / "venue/notes.txt").write_text("Not for the reviewers.")
    style = ["submission.style=my_venue", "submission.options=[final]"]
    authors = "submission.authors=[{name:'A & B',affiliation:'100% C'}]"

    with zipfile.ZipFile(submit([*style, authors])) as archive:
        archive.extractall(folder := tmp_path / "unpacked")
        names = set(archive.namelist())
    assert names == {"paper.tex", "references.bib", "my_venue.sty", "figures/line.pdf"}
    source = (folder / "paper.tex").read_text()
    assert r"\usepackage[final]{my_venue}" in source and r"\citet{raj2026}" in source
    assert r"\author{A \& B\\100\% C}" in source and "Some rows." in source
    assert r"\input" not in source and str(tmp_path) not in source
    assert b"/Type3" not in (folder / "figures/line.pdf").read_bytes()
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", "paper"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)


def test_a_style_must_be_a_file_that_is_there(project):
    with pytest.raises(StudyError, match=r"needs the file .*absent\.sty"):
        submit(["submission.style=absent"])
    with pytest.raises(StudyError, match=r"Bad setting submission\.style"):
        submit(["submission.style='a b'"])


def test_pdflatex_knows_every_character_of_the_paper():
    sources = [PROJECT / "paper.qmd", *PROJECT.glob("notebooks/report/*.ipynb")]
    used = set("".join(path.read_text() for path in sources))
    declared = re.findall(r"UnicodeCharacter\{(\w{4})\}", TEMPLATE.read_text())
    assert {f"{ord(c):04X}" for c in used if ord(c) > 255} <= set(declared)
