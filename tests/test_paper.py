import shutil
import subprocess
import sys
from unittest.mock import patch

import pandas as pd
import pytest

from helpers import StudyError
from helpers.analysis.verdicts import verdicts
from helpers.config import load_config
from helpers.files import read_record, write_record
from helpers.paper.cells import NotRun
from helpers.paper.content import Paper
from helpers.paper.markdown import pipe_table
from helpers.paper.render import faults, prepare, render
from helpers.project import TEMPLATE
from helpers.results.manifest import Manifest
from helpers.results.release import spreadsheet_bytes
from helpers.results.report import figures, run_report
from helpers.results.tables import write_results
from helpers.results.verify import verify
from helpers.settings import Check, Claim

SMALL = TEMPLATE / "data" / "results" / "small"
ACCOUNT = SMALL.with_name("account")
FIRST_RELEASE = TEMPLATE / "tests/fixtures/format-1-tables"
COMMITTED = "small", "account", "reasoner", "pair", "rotary"
CHECKS = [
    Check(measure="gap", above=0.05, models=["a", "b"]),
    Check(measure="gap", below=0.05, models=["c"], control=True),
]
CLAIM = Claim(text="?", notebook="1_scale", study="full", checks=CHECKS)
HIGH, LOW, WIDE = (0.1, 0.2), (-0.01, 0.01), (0.0, 0.2)


def judged(others=None, seeds=5, converged=1.0, **intervals):
    rows = [
        {"model": model, "measure": "gap", "estimate": low, "low": low, "high": high}
        for model, (low, high) in intervals.items()
    ]
    evidence = pd.DataFrame(rows).assign(seeds=seeds, converged=converged)
    found = verdicts(CLAIM, evidence, others or {})
    return [[row["verdict"], row["lacking"]] for row in found.values()]


def test_each_verdict():
    assert judged() == [["not run", "a, b, c"]]
    assert judged(a=HIGH, b=HIGH, c=LOW) == [["supported", ""]]
    assert judged(a=HIGH, b=HIGH, c=HIGH) == [["against", ""]]
    assert judged(a=LOW) == [["against", "b, c"]]
    assert judged(a=HIGH, c=LOW) == [["inconclusive", "b"]]
    assert judged(a=HIGH, b=WIDE, c=LOW) == [["inconclusive", ""]]
    assert (
        judged(a=LOW, seeds=4)[0][0]
        == judged(a=LOW, converged=0.5)[0][0]
        == "inconclusive"
    )


@pytest.mark.parametrize(
    ("reasons", "gap", "verdict"),
    [
        (True, HIGH, "inconclusive"),
        (True, LOW, "against"),
        (False, HIGH, "against"),
        (False, LOW, "inconclusive"),
    ],
)
def test_another_model_shows_one_side_of_a_contrast_and_settles_nothing(
    reasons, gap, verdict
):
    assert judged({"s": reasons}, s=gap) == [["not run", "a, b, c"], [verdict, ""]]


def test_tables_of_corrected_code_open_and_are_never_shown_as_new(project):
    shutil.copytree(FIRST_RELEASE / "small", project / "data/results/small")
    published = Paper()
    asked = Paper(load_config(["study=small"]))
    assert len(published.results.table("patching")) and len(published.read("traces"))
    assert asked.read("workshop_ladder").label.str.endswith("earlier protocol").all()
    assert asked.span("workshop_ladder", "gap", "gap < 9").data == "not run"
    assert set(asked.verdicts.verdict) == {"not run"}
    withheld = [
        (published, "workshop_ladder"),
        (asked, "patching"),
        (asked, "ablation"),
    ]
    for paper, table in withheld:
        with pytest.raises(NotRun):
            paper.read(table)


def test_brackets_in_the_projects_path_are_named(project, monkeypatch):
    monkeypatch.chdir(project.rename(project.with_name("study [old]")))
    with pytest.raises(StudyError, match=r"brackets in \[old\]"):
        render([])


def test_a_finding_about_no_rows_is_no_finding(project):
    with pytest.raises(StudyError, match="no longer agree"):
        Paper().study("small").require(pd.Series([], dtype=bool), "all is well")


def test_a_paper_on_too_few_seeds_says_that_it_cannot_decide(project):
    copy = shutil.copytree(SMALL, project / "data/results/small")
    assert Paper().trial() is None
    for path in copy.glob("*/*/manifest.json"):
        if (manifest := read_record(path))["model"]:
            manifest["settings"]["probe"]["seeds"] = 2
            write_record(path, manifest)
    assert "2 seeds, where a verdict needs 5" in Paper().trial().data


def copy_reports(project):
    reports = "notebooks/report"
    shutil.copytree(TEMPLATE / reports, project / reports, dirs_exist_ok=True)


def test_the_committed_tables_verify_and_render(project):
    if not shutil.which("quarto"):
        pytest.skip("quarto is not on the path")
    for study in COMMITTED:
        shutil.copytree(SMALL.with_name(study), project / "data/results" / study)
    shutil.copytree(TEMPLATE / "figures/account", project / "figures/account")
    copy_reports(project)
    assert verify(load_config())[1]
    pages = "".join(page.read_text() for page in render([]).glob("*.html"))
    drawn = {path.name for path in project.glob("figures/*/*.png")}
    assert pages.count("<img ") >= len(drawn) > 5 and "earlier protocol" not in pages
    assert (project / "_output/paper.pdf").stat().st_size > 100_000


@pytest.mark.parametrize("study", ["pair", "reasoner"])
def test_a_study_with_rules_of_its_own_draws_its_release(project, study):
    shutil.copytree(SMALL.with_name(study), project / "data/results" / study)
    copy_reports(project)
    config = load_config([f"study={study}"])
    notebooks = run_report(config)
    assert "account.png" in figures(notebooks)
    shown = str([cell.get("outputs") for cell in notebooks["verdicts.ipynb"].cells])
    own = [claim for claim in config.verdicts.values() if claim.study == study]
    assert own and all(claim.text[:20] in shown for claim in own)


def test_the_tables_of_the_first_release_still_draw_and_give_no_verdict(project):
    shutil.copytree(FIRST_RELEASE / "small", project / "data/results/small")
    shutil.copy(FIRST_RELEASE / "small.yaml", project / "params/study")
    copy_reports(project)
    config = load_config(["study=small"])
    drawn = figures(run_report(config))
    assert {"ladder.png", "layers.png", "pools.png", "graphs.png"} <= drawn.keys()
    assert set(Paper(config).verdicts.verdict) == {"not run"}


def test_the_paper_refuses_a_rehearsal_a_moved_threshold_and_an_altered_table(project):
    with pytest.raises(StudyError, match="rehearsal"):
        render(["rehearse=true"])
    copy = shutil.copytree(ACCOUNT, project / "data/results/account")
    rules = project / "params/verdicts.yaml"
    rules.write_text((kept := rules.read_text()).replace("above: 0.1,", "above: 0,"))
    with pytest.raises(StudyError, match=r"stale .*verdicts"):
        prepare()
    rules.write_text(kept)
    (copy / "0_workshop/gpt2/workshop_layers.csv").write_text("spearman\n1")
    with pytest.raises(StudyError, match=r"layers.csv is changed"):
        prepare()


def test_figures_are_drawn_again_only_when_what_they_show_changes(project):
    copy = shutil.copytree(ACCOUNT, project / "data/results/account")
    folder = copy / "0_workshop/gpt2"
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    tables["workshop_layers"]["gap"] = 0.5

    def append(name):
        path = project / name
        path.write_text(path.read_text() + "\n")

    edits = [
        (lambda: None, True),
        (lambda: append("paper.qmd"), False),
        (lambda: append("notebooks/report/scale.ipynb"), True),
        (lambda: append("params/verdicts.yaml"), True),
        (lambda: write_results(folder, tables, Manifest.read(folder)), True),
        (lambda: None, False),
    ]
    for edit, is_drawn in edits:
        edit()
        with patch("helpers.paper.render.run_report", return_value={}) as drawing:
            prepare()
        assert drawing.called == is_drawn


def test_faults_in_a_page_are_found():
    assert faults("<code>{python} paper.scope()</code>") == ["{python}"]
    assert faults("<p>?@fig-x is nan (<b>raj2026?</b>)</p><script>NaN</script>") == [
        "?@fig-x",
        "nan",
        "raj2026?",
    ]


def test_a_name_from_a_config_stays_text():
    table = pipe_table(pd.DataFrame({"a": ["<b>x</b> | $y$ @z\n[u](v)"]}))
    assert table.splitlines()[2] == r"| \<b\>x\<\/b\> \| \$y\$ \@z \[u\]\(v\) |"


def test_the_paper_and_the_tasks_import_no_torch():
    code = "import sys, helpers.paper.render, helpers.tasks.load\n"
    code += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_two_models_with_one_label_are_told_apart(project):
    copy = shutil.copytree(SMALL, project / "data/results/small")
    for path in copy.glob("*/smollm2_135m*/manifest.json"):
        manifest = read_record(path)
        manifest["about"]["label"] = "Twin"
        write_record(path, manifest)
    assert r"Twin \(smollm2\_135m\)" in Paper().scope().data


def test_released_text_is_never_a_formula():
    table = pd.DataFrame({"label": ["=1+1", "@a", "plain"], "gap": [-0.5, 1, 2]})
    assert spreadsheet_bytes(table) == b"label,gap\n'=1+1,-0.5\n'@a,1\nplain,2\n"


def test_the_paper_gives_the_number_of_problems_that_were_used(project):
    copy = shutil.copytree(SMALL, project / "data/results/small")
    for path in copy.glob("*/gpt2/manifest.json"):
        write_record(path, read_record(path) | {"used": {"syllogisms": 37}})
    assert Paper().runs().set_index("Model").Problems["GPT-2"] == 37


def test_a_difference_between_two_models_adds_their_errors():
    check = Check(measure="gap", above=-0.15, models=["a"], less="b")
    claim = CLAIM.model_copy(update={"checks": [check]})
    evidence = pd.DataFrame(
        {"model": ["a", "b"], "estimate": [0.2, 0.5], "low": [0.17, 0.46]}
    ).assign(measure="gap", high=[0.23, 0.54], seeds=5, converged=1.0)
    found = verdicts(claim, evidence, {})["plan"]
    assert found["verdict"] == "against" and "[-0.350, -0.250]" in found["numbers"]


def test_a_null_is_shown_with_ridge_and_the_detectable_effect():
    row = {"model": "a", "measure": "gap", "estimate": 0, "low": -0.02, "high": 0.02}
    row.update(seeds=5, converged=1.0, ridge=0.01, detectable=0.029)
    said = verdicts(CLAIM, pd.DataFrame([row]), {})["plan"]["numbers"]
    assert "0.029 was detectable; ridge regression gives 0.010" in said
    row["untestable"] = "the graphs are too small"
    assert verdicts(CLAIM, pd.DataFrame([row]), {})["plan"]["verdict"] == "not testable"
