import csv
import json
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from helpers import StudyError
from helpers.settings import Task
from helpers.tasks import graphs
from helpers.tasks.answers import grade
from helpers.tasks.load import READERS, load, with_depth, with_graphs
from helpers.tasks.problem import Problem
from helpers.tasks.proofwriter import NAF


def read(reader, path):
    return load(Task(reader=reader, path=path), path.parent, 1)


def from_records(reader, tmp_path, *records):
    path = tmp_path / "made.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    return read(reader, path)


def graph(problem):
    made = nx.empty_graph(len(problem.nodes), nx.DiGraph)
    made.add_edges_from(problem.edges)
    return made


@pytest.mark.parametrize(
    ("reader", "records"),
    [
        ("prontoqa", 3000 + 90 + 100 + 750 + 500),
        ("proofwriter", 154 + 2840 + 668 + 2 * 4606 + 600),
        ("folio", 1004 + 113),
        ("gsm8k", 1319),
        ("math", 400),
        ("strategyqa", 2061),
        ("entailmentbank", 2 * 187),
    ],
)
def test_every_sample_record_is_read_or_counted_and_reads_back(
    samples, tmp_path, reader, records
):
    reading = read(reader, samples / "data" / reader)
    assert len(reading.problems) + reading.skipped.total() == records
    printed = tmp_path / "printed.jsonl"
    printed.write_text("\n".join(problem.to_json() for problem in reading.problems))
    assert read("custom", printed).problems == reading.problems


def test_prontoqa_depths_are_the_hops(samples):
    folder = samples / "data" / "prontoqa"
    for path in folder.rglob("*.json"):
        problems = read("prontoqa", path).problems
        if "Composed" in path.name:
            assert {p.answer for p in problems} == {None}
            assert all(graph(p).in_degree(len(p.nodes) - 1) for p in problems)
            assert any(degree > 1 for p in problems for _, degree in graph(p).in_degree)
            continue
        assert {p.depth for p in problems} == {
            5 if path.name == "dev.json" else int(path.name[0])
        }
        assert all(
            p.prompt.endswith(p.nodes[-1]) == (p.answer == "True") for p in problems
        )
        groups = {p.context: p.group for p in problems}
        assert (
            len(set(groups.values())) == len(groups) == len({p.group for p in problems})
        )


@pytest.mark.parametrize(
    ("name", "by_depth", "not_trees"),
    [
        ("OWA/depth-5", [14] * 6, 0.40),
        ("OWA/NatLang", [340, 340, 340, 340, 58, 2], 0.54),
        ("CWA/NatLang", [80, 80, 80, 80, 14, 0], 0.51),
        ("OWA/birds-electricity", [854, 264, 12, 6, 0, 0], 0),
        ("CWA/birds-electricity", [850, 332, 54, 36, 18, 0], 0),
    ],
)
def test_proofwriter_graphs_have_the_published_depths(
    samples, name, by_depth, not_trees
):
    reading = read("proofwriter", samples / "data" / "proofwriter" / name)
    problems = reading.problems
    assert list(reading.skipped) == ["the question has no proof"]
    assert np.bincount([p.depth for p in problems], minlength=6).tolist() == by_depth
    assert all(nx.dag_longest_path_length(graph(p)) == p.depth for p in problems)
    shared = [not nx.is_tree(graph(p)) for p in problems if p.depth]
    assert np.mean(shared) == pytest.approx(not_trees, abs=0.006)


def test_proofwriter_worlds_share_a_group(samples):
    closed, opened = (
        {
            p.group
            for p in read(
                "proofwriter", samples / f"data/proofwriter/{w}/NatLang"
            ).problems
        }
        for w in ("CWA", "OWA")
    )
    assert len(closed) == 40 and closed < opened


def test_proofwriter_merges_sub_proofs_but_not_naf(tmp_path):
    shared = "((triple1 NAF) -> (rule1 % int3))"
    proof = f"(({shared} (({shared} NAF) -> (rule1 % int2))) -> (rule2 % int1))"
    steps = {f"int{k}": {"text": f"I{k}"} for k in (1, 2, 3)}
    question = {"question": "Q", "answer": True, "QDep": 3}
    question["proofsWithIntermediates"] = [
        {"representation": proof, "intermediates": steps}
    ]
    record = {
        "id": "t",
        "theory": "T",
        "triples": {"triple1": {"text": "F"}, "triple2": None},
    }
    record["questions"] = {"Q1": question, "Q2": None}
    [problem] = from_records("proofwriter", tmp_path, record).problems
    assert problem.nodes == ["F", NAF, "I3", NAF, "I2", "I1"]
    assert sorted(problem.edges) == [(0, 2), (1, 2), (2, 4), (2, 5), (3, 4), (4, 5)]


def test_folio_v2_joins_statements_that_share_a_predicate(tmp_path):
    record = {
        "story_id": 7,
        "premises": " All cats purr. \nTom is a cat.\nRex barks.\n",
    }
    record["premises-FOL"] = "∀x (Cat(x) → Purr(x)\nCat(tom)\n∀x(Bark(x))"
    record |= {
        "conclusion": "Tom purrs.",
        "conclusion-FOL": "Purr(tom)",
        "label": "Uncertain",
    }
    reading = from_records(
        "folio", tmp_path, record, record | {"premises-FOL": "Cat(tom)"}
    )
    [problem] = reading.problems
    assert (problem.edges, problem.answer, problem.group) == (
        [(0, 1), (0, 3)],
        "Unknown",
        "7",
    )
    assert (problem.structure, problem.nodes[0]) == ("approximate", "All cats purr.")
    assert reading.skipped == {"premises and formulas differ in number": 1}


def test_gsm8k_links_operands_to_earlier_results(tmp_path):
    solution = (
        "Half is 2,400*.5 = <<2400*.5=1200>>1,200.\n\nA share is <<3/4=3/4>>3/4.\n"
        "Then 2+2 = 4 days.\nIn all <<1200*4=4800>>4,800.\n#### 4,800"
    )
    record = {"question": "Of 2,400 over 4 days?", "answer": solution}
    [problem] = from_records("gsm8k", tmp_path, record).problems
    assert (problem.edges, problem.ambiguous, problem.answer) == (
        [(0, 3), (2, 3)],
        1,
        "4800",
    )
    assert problem.nodes[0] == "Half is 2,400*.5 = 1,200."


def test_math_splits_outside_formulas_and_drops_drawings(tmp_path):
    solution = r"So $x = 3.5. y$ holds. Also \[z = 10,\!080.\] "
    solution += "[asy]dot(3.5);[/asy] Sum $3.5+10080$."
    record = {"problem": "Find it.", "solution": solution, "answer": "1"}
    [problem] = from_records("math", tmp_path, record).problems
    assert len(problem.nodes) == 3 and "asy" not in "".join(problem.nodes)
    assert (problem.edges, problem.ambiguous) == ([(0, 1), (0, 2), (1, 2)], 1)


def test_reference_solutions_pass_the_answer_check(samples):
    lines = (samples / "data/math/test.jsonl").read_text().splitlines()[:40]
    records = [json.loads(line) for line in lines]
    assert sum(grade(r["solution"], r["answer"]) for r in records) >= 39
    assert not any(grade(r"\boxed{123456}", r["answer"]) for r in records)


def test_strategyqa_depths_and_masked_references(samples):
    problems = read("strategyqa", samples / "data" / "strategyqa").problems
    assert Counter(p.depth for p in problems) == {0: 15, 1: 1496, 2: 495, 3: 51, 4: 4}
    assert sum(p.answer == "Yes" for p in problems) == 964
    [misprinted] = [p for p in problems if p.id == "e99bfdaf001bb895e375"]
    assert nx.is_weakly_connected(graph(misprinted)) and "#" not in "".join(
        misprinted.nodes
    )


@pytest.mark.parametrize("task", ["task_1", "task_2"])
def test_entailmentbank_depths_are_computed(samples, task):
    problems = read(
        "entailmentbank", samples / "data" / "entailmentbank" / task
    ).problems
    assert np.bincount([p.depth for p in problems]).tolist() == [
        0,
        51,
        64,
        28,
        18,
        13,
        7,
        6,
    ]
    assert max(len(p.nodes) for p in problems) == 30
    assert sum(not nx.is_tree(graph(p)) for p in problems) == 21


STEP_HEADER = ["story_id", "Truth Value", "Premises used", "Derivation"]
STEP_HEADER += ["Derivation - Corrected", "Derivation index"]
STEPS = [
    ["1", "T\n", "1，2", "wrong", "first", "D1"],
    ["", "", "D1, 3", "second", "", "D2"],
    ["", "", "", "", "", ""],
    ["1", "U", "", "", "", ""],
    ["2", "F", "9", "step", "", "D1"],
]


def write_csv(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.mark.parametrize("joined", [False, True])
def test_pfolio_in_both_documented_layouts(tmp_path, joined):
    extra = ["Premises - NL", "Conclusions -\nNL"]
    if joined:
        more = [["a\nb\nc", "x"], ["", ""], ["", ""], ["", "y"], ["d", "z"]]
        rows = [step + cells for step, cells in zip(STEPS, more, strict=True)]
        rows[3][0] = ""
        write_csv(tmp_path / "P-FOLIO.csv", STEP_HEADER + extra, *rows)
    else:
        write_csv(tmp_path / "P-FOLIO.csv", STEP_HEADER, *STEPS)
        write_csv(
            tmp_path / "FOLIO.csv", ["", *extra], [1, "a\nb\nc", "x\ny"], [2, "d", "z"]
        )
    reading = read("pfolio", tmp_path)
    [problem] = reading.problems
    assert problem.nodes == ["a", "b", "first", "c", "second"]
    assert problem.edges == [(0, 2), (1, 2), (2, 4), (3, 4)]
    assert (problem.answer, problem.depth, problem.prompt[-1]) == ("True", 2, "x")
    assert len(reading.skipped) == reading.skipped.total() == 2


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "content",
    [None, b"", b'{"a": {"question', b'{"a": {"b": 1}}', b"[1]", b"[]", b"\x89PNG\xff"],
)
def test_a_bad_file_is_named(tmp_path, reader, content):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(StudyError, match=r"bad\.json"):
        read(reader, tmp_path / "bad.json")


def made(nodes, edges, id="p", group="g", depth=1):
    names = [f"{id} {k}" for k in range(nodes)]
    return Problem(id, group, "?", None, depth, names, edges, "", "gold")


def test_distances_leave_out_pairs_with_no_path():
    problem = made(5, [(0, 1), (1, 2), (0, 2), (3, 2)])
    np.testing.assert_array_equal(graphs.distances(problem)[0], [0, 1, 1, 2, np.nan])
    directed = graphs.distances(problem, "directed")
    np.testing.assert_array_equal(directed[0], [0, 1, 2, np.nan, np.nan])
    np.testing.assert_array_equal(directed, directed.T)


def test_hyperbolicity_is_zero_for_a_tree_and_a_quarter_of_a_cycle():
    ring = made(9, [*nx.path_graph(8).edges, (0, 7)])
    tree = made(7, [(b, a) for a, b in nx.balanced_tree(2, 2).edges])
    assert graphs.shapes([ring, tree])[["delta", "tree"]].values.tolist() == [
        [2, False],
        [0, True],
    ]


def test_selection_evens_out_depths_and_groups_and_ends_on_the_conclusion():
    problems = [
        made(3, [(1, 0), (2, 0)], f"p{k}", f"g{k // 10}", 1 + (k % 10 == 0))
        for k in range(300)
    ]
    picked = with_depth(problems, 20, 0)
    assert Counter(p.depth for p in picked) == {1: 10, 2: 10}
    assert len({p.group for p in picked}) == 20
    [one] = with_graphs([problems[0]] * 3, 5, 0)
    assert one.nodes[-1] == "p0 0" and {b for _, b in one.edges} == {2}


def proved(tmp_path, context, *steps):
    example = {"question": context, "query": "Prove it.", "chain_of_thought": steps}
    [problem] = from_records("prontoqa", tmp_path, {"test_example": example}).problems
    return problem.edges


def test_every_case_and_a_derived_disjunction_reach_the_conclusion(tmp_path):
    steps = [
        "Al is a hob.",
        "Every hob is a bo or a co or a do.",
        "Al is a bo or a co or a do.",
    ]
    for kind in "bo", "co", "do":
        steps += [f"Assume Al is a {kind}.", f"Every {kind} is red.", "Al is red."]
    steps.append("Since Al is a bo or a co or a do, Al is red.")
    edges = proved(tmp_path, "Al is a hob.", *steps)
    assert edges == [(0, 1), (1, 8), (2, 3), (3, 8), (4, 5), (5, 8), (6, 7), (7, 8)]


def test_a_contradiction_uses_both_sides_and_closes_its_assumption(tmp_path):
    fact = "Al is a hob and Al is not red."
    steps = [fact, "Al is not red.", "Assume Al is a bo.", "Every bo is red."]
    steps += ["Al is red.", "This contradicts with Al is not red.", "Al is not a bo."]
    edges = proved(tmp_path, fact, *steps, "Al is a hob and Al is not a bo.")
    assert edges == [(0, 1), (0, 6), (1, 4), (2, 3), (3, 4), (4, 5), (5, 6)]


def test_every_step_of_a_composed_proof_leads_to_its_conclusion(samples):
    [path] = samples.glob("data/prontoqa/generated/*Composed*")
    for problem in read("prontoqa", path).problems:
        last = len(problem.nodes) - 1
        assert len(nx.ancestors(graph(problem), last)) == last, problem.nodes


@pytest.mark.parametrize("stray", [["(", ""], ["", "why?"], ["1", "T"], ["7", ""]])
def test_a_stray_mark_never_leaves_half_a_pfolio_proof(tmp_path, stray):
    rows = [STEPS[0], stray + STEPS[1][2:], ["2", "F", "1", "step", "", "D1"]]
    more = [["a\nb\nc", "x"], ["", ""], ["d", "z"]]
    header = [*STEP_HEADER, "Premises - NL", "Conclusions - NL"]
    write_csv(tmp_path / "P-FOLIO.csv", header, *map(list.__add__, rows, more))
    reading = read("pfolio", tmp_path)
    depths = [problem.depth for problem in reading.problems if problem.group == "1"]
    assert depths == [2] or (depths == [] and reading.skipped)


@pytest.mark.parametrize(
    "record",
    [
        {"question": "Q?", "solution": r"So \boxed{3}."},
        {"Problem": "Q?", "Solution": "So 3.", "Answer": 3},
        {"question": "Q?", "answer": r"So \boxed{3}."},
        {"problem": "Q?", "answer": "3", "unique_id": 7},
    ],
)
def test_exports_of_math_are_read(tmp_path, record):
    [problem] = from_records("math", tmp_path, record).problems
    assert (problem.prompt, problem.answer) == ("Q?", "3")


@pytest.mark.parametrize(
    "bad", [{"question": "", "answer": "1\n#### 1"}, {"question": "Q"}, [], None]
)
def test_a_bad_record_is_counted_and_the_rest_are_read(tmp_path, bad):
    good = {"question": "Q?", "answer": "So 1+1 = 2.\n#### 2"}
    reading = from_records("gsm8k", tmp_path, bad, good, good)
    assert len(reading.problems) == 2 and reading.skipped.total() == 1
    assert "line 1" in reading.notes()[-1]
