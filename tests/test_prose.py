"""The paper's sentences, on the committed tables and on made-up ones."""

import ast
import operator
import re
import shutil
import subprocess
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from test_paper import ACCOUNT, COMMITTED, SMALL

from helpers import StudyError
from helpers.config import load_config
from helpers.files import read_record
from helpers.paper.content import Paper
from helpers.paper.prose import ABSENT, holds, say, say_interval, when
from helpers.paper.render import faults, render
from helpers.project import TEMPLATE
from helpers.results.manifest import Manifest
from helpers.results.tables import write_results

pytestmark = pytest.mark.skipif(
    not shutil.which("quarto"), reason="quarto is not on the path"
)
RULES = 28
SECTIONS = "Abstract", "Models of 7B to 70B", "Discussion"


def evaluated(paper, name="paper.qmd"):
    """A page's Markdown with its code run, as Quarto hands it to pandoc."""
    source = (TEMPLATE / name).read_text().replace("paper = Paper()", "")
    names = {"paper": paper}

    def run(found):
        code = found[1] or found[2]
        if not isinstance(ast.parse(code).body[-1], ast.Expr) or "\n" in code.strip():
            said = []
            with patch("helpers.paper.findings.display", said.append):
                exec(code, names)
            return "\n".join(passage.data for passage in said)
        return getattr(eval(code, names), "data", "")

    return re.sub(r"(?s)```\{python\}\n(.*?)```|`\{python\} (.*?)`", run, source)


def filtered(markdown):
    command = ["quarto", "pandoc", "--lua-filter", TEMPLATE / "prose.lua"]
    command += ["--to", "markdown-smart", "--wrap", "none"]
    done = subprocess.run(command, input=markdown, capture_output=True, text=True)
    if done.returncode:
        raise StudyError(done.stderr)
    return done.stdout


def words(paper=None, name="paper.qmd"):
    return filtered(evaluated(paper or Paper(), name))


def sections(text):
    return [text.split(f"# {name}")[1].split("\n# ")[0] for name in SECTIONS]


def commit(project):
    for study in COMMITTED:
        shutil.copytree(SMALL.with_name(study), project / "data/results" / study)


def measures(config, model, holds):
    """Values that meet every check on a model, or else that miss each one."""
    values = {}
    for check in (c for claim in config.verdicts.values() for c in claim.checks):
        floor, ceiling = check.above, check.below
        good = floor + 0.01 if floor is not None else ceiling - 0.01
        value = good if holds else floor - 1 if floor is not None else ceiling + 1
        if model in check.models and not check.less:
            values[check.measure] = value
        elif model == check.less:
            values.setdefault(check.measure, 0.11 if floor is not None else 1)
    return values.items()


def invent(project, holds, **instead):
    """Made-up tables for every model of the full study, in a temporary project."""
    config = load_config(["study=full"])
    for notebook, model in config.pairings:
        real = (
            SMALL / notebook.replace("7_llama70b", "1_scale") / "smollm2_135m_instruct"
        )
        tables = {path.stem: pd.read_csv(path) for path in real.glob("*.csv")}
        for table in tables.values():
            table[list(table.filter(regex="^gap"))] = 0.777 * holds
        values = dict(measures(config, model, holds)) | instead
        rows = [(name, *[value] * 3, 5, 1) for name, value in values.items()]
        columns = ["measure", "estimate", "low", "high", "seeds", "converged"]
        tables["evidence"] = pd.DataFrame(rows, columns=columns)
        manifest = read_record(real / "manifest.json") | {
            "model": model,
            "notebook": notebook,
        }
        manifest["rules"] = {
            name: claim.digest
            for name, claim in config.verdicts.items()
            if claim.notebook == notebook
        }
        settings = config.models[model].model_dump(
            include={"label", "reasoning", "training"}
        )
        for each in manifest["inputs"].values():
            each["version"] = 99  # as if made by the present passes and probes
        manifest["about"] |= settings | {"parameters": 7e9}
        folder = project / "data/results/full" / notebook / model
        write_results(folder, tables, Manifest(**manifest))


def test_a_line_or_a_paragraph_goes_with_what_it_rests_on():
    lines = [
        f"{when(True).data} Kept at {say(pd.Series([0.5, -0.25])).data}.",
        f"{when(True, ABSENT).data} Not this line, {say(ABSENT).data}.",
        f"**So is this.** {holds(pd.Series([True, True])).data}\n",
        f"Not this paragraph.\nIt has {say_interval(ABSENT).data}.\n",
        f"- Nor this item. {holds(False, ABSENT).data}\n- But this one.",
    ]
    kept = " ".join(filtered("\n".join(lines)).split())
    assert kept == "Kept at −0.25 to 0.50. **So is this.** - But this one."


@pytest.mark.parametrize(
    "mark",
    [
        holds(True, pd.Series([True, False])),
        holds(pd.Series([], dtype=bool)),
        holds(np.nan > 0),
        holds(pd.DataFrame({"low": [1, 2], "high": [3, -1]}) > 0),
        say(pd.Series([], dtype=float)),
        say(pd.Series([1, np.nan])),
        say_interval(pd.DataFrame({"estimate": [1, 2], "low": 0, "high": 3})),
    ],
)
def test_an_untrue_sentence_is_quoted(mark):
    with pytest.raises(StudyError, match=r"sentence: It is so\.\n$"):
        filtered(f"This is fine.\nIt is *so*. {mark.data}\nAnd this.")


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "ge", "eq"])
@pytest.mark.parametrize("other", [2, np.float64(2), pd.Series([1.0, 2.0]), ABSENT])
def test_what_is_computed_from_absent_rows_is_absent(name, other):
    operation = getattr(operator, name)
    absent = ABSENT.gap["a"].max()
    assert operation(absent, other) is ABSENT and operation(other, absent) is ABSENT


def test_rows_are_picked_by_model_and_value(project):
    commit(project)
    study = Paper().study("account")
    models = ["smollm2_135m_instruct", "gpt2"]
    rows = study.pick("delta", models, layer="last")
    assert rows[["model", "layer"]].to_numpy().tolist() == [
        [models[0], 29],
        ["gpt2", 11],
    ]
    assert study.pick("delta", [*models, "r1_qwen_7b"]) is ABSENT
    with pytest.raises(StudyError, match="block"):
        study.pick("delta", models, block=3)


def test_with_no_tables_nothing_is_claimed(project):
    text = words()
    assert text.count("not been run") == 1 and "not run" not in text
    but_the_method = re.sub(r"(?s)# Method.*?# Results", "", text)
    assert "SmolLM2-135M-Instruct" not in but_the_method and not faults(text)
    supplement = words(name="supplement.qmd")
    assert supplement.count("**not run**") == RULES and not faults(supplement)
    assert "`study run study=minimum` would settle it" in supplement


@pytest.mark.parametrize(
    ("holds", "instead", "said"),
    [
        (
            True,
            {},
            ["removes it there too", "removes its gap", "account predicts"],
        ),
        (False, {}, ["does not reappear", "does not reappear", "did not find its gap"]),
        (
            True,
            {"rescaled_gap": 0.456, "shared_front_gap": 0.4},
            ["refutes our account", "rescaling, at 0.46", "favours the workshop"],
        ),
    ],
)
def test_the_argument_changes_with_the_large_models(project, holds, instead, said):
    commit(project)
    before = sections(words())
    invent(project, holds, **instead)
    text = words()
    for old, new, phrase in zip(before, sections(text), said, strict=True):
        assert phrase in new and phrase not in old
    for stale in "not been run", "We have not explained it", "this cause is open":
        assert stale in "".join(before) and stale not in text
    assert not faults(text)
    others = "refutes our account", "removes it there too", "does not reappear"
    assert sum(phrase in sections(text)[0] for phrase in others) == 1


@pytest.mark.parametrize(
    ("holds", "verdict"), [(True, "supported"), (False, "against")]
)
def test_every_rule_shows_either_outcome(project, holds, verdict):
    invent(project, holds)
    text = words(name="supplement.qmd")
    found = re.findall(r"planned models: \*\*(.*?)\*\*", text)
    untestable = 0 if holds else 10  # the rules about a gap that is then not there
    assert found.count("not testable") == untestable
    assert found.count(verdict) == RULES - untestable
    assert ("0.78" in text) == holds and not faults(text)
    assert "would settle" not in text and "None of them is reasoning" not in text
    assert f"is “{verdict}” for {RULES - untestable}" in words()


@pytest.mark.parametrize(
    ("scale", "uneven", "said"),
    [
        (40, 0, ["rescaling removes the gap", "Rescaling leaves", "removed its gap"]),
        (1, 1.5, ["survives rescaling", "Rescaling leaves", "fails where it matters"]),
        (0.2, 0, ["we find no gap", "held-out gap is", "did not find its gap"]),
    ],
)
def test_the_argument_changes_with_an_audit(project, scale, uneven, said):
    rng = np.random.default_rng(0)
    depths = np.arange(200) % 5
    states = np.outer(depths, rng.normal(size=64)) + 0.3 * rng.normal(size=(200, 64))
    states += 3 * rng.normal(size=64)
    states *= scale * np.exp(uneven * rng.normal(size=(200, 1)))
    np.savez("saved.npz", states=states, depths=depths)
    command = "study audit saved.npz --csv data/audits/workshop.csv --folds 2"
    subprocess.run(command.split(), check=True, capture_output=True)
    text = words()
    for section, phrase in zip(sections(text), said, strict=True):
        assert phrase in section
    assert "We have not explained it" not in text and not faults(text)


def test_a_file_that_is_no_audit_is_named(project):
    (project / "data/audits").mkdir(parents=True)
    (project / "data/audits/workshop.csv").write_text("a,b\n1,2")
    with pytest.raises(StudyError, match=r"workshop\.csv is not an audit"):
        words()


def test_fixed_prose_quotes_no_result_but_the_workshops():
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", (TEMPLATE / "paper.qmd").read_text())
    settings = {"0.1", "0.2"}  # the margin, and the spread that states are brought to
    quoted = set(re.findall(r"\b0\.\d+", prose)) - settings
    on_tokens = {"0.871", "0.468", "0.390"}
    assert quoted == {"0.967", "0.488", "0.955", "0.090", *on_tokens}


def test_a_finding_is_stated_only_while_its_table_agrees(project):
    finding = "Units switch the gap on and off"
    copy = shutil.copytree(ACCOUNT, project / "data/results/account")
    assert finding in words()
    assert finding not in words(Paper(load_config(["study=demo"])))

    # As if the study had been run again, with another outcome on one model.
    folder = copy / "5_mechanism/gpt2"
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    tables["switch"]["logit_change"] = 0.1
    write_results(folder, tables, Manifest.read(folder))
    with pytest.raises(StudyError, match="this sentence: No logit moves, and nor"):
        words()


def test_an_untrue_sentence_stops_the_render(project):
    for path in project.glob("notebooks/report/*.ipynb"):
        path.unlink()
    opening, _ = (project / "paper.qmd").read_text().split("# Abstract")
    (project / "paper.qmd").write_text(opening + "Pigs fly. `{python} holds(False)`\n")
    with pytest.raises(StudyError, match=r"this sentence: Pigs fly\."):
        render([])
    assert not list(project.glob("_output/paper.*"))


def test_the_main_text_has_six_figures_and_no_command_or_name_of_a_setting(project):
    commit(project)
    main = words().partition("# Reproducibility")[0]
    assert main.count("ipynb#fig-") == 6
    prose = re.sub(r"(?s)\{\{.?<.*?>\}\}|\$+.*?\$+", "", main)
    assert not re.findall(r"`|\w_\w|\\_", prose)


def test_the_committed_tables_leave_out_no_paragraph_of_the_results(project):
    commit(project)
    results = evaluated(Paper()).partition("# Models of 7B to 70B")[0]
    lines = [line for line in results.splitlines() if "{.omitted}" not in line]
    assert not [line for line in lines if "{.absent}" in line]
