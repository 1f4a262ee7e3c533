import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import StudyError
from helpers.settings import Task
from helpers.tasks.load import load
from helpers.tasks.problem import MAX_NODES

HEADER = ["id", "prompt", "answer", "nodes", "edges"]
ROWS = [
    ["007", 'Is "é", or; not?\nSay.', "True", '["a", "b", "c"]', "[[0, 1], [1, 2]]"],
    ["NA", "=1+1", "2", "", ""],
]


def read(path):
    return load(Task(reader="custom", path=path), path.parent, 1).problems


def saved(path, rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding))
    return path


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    delimiter=st.sampled_from(",;\t"),
    lineterminator=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.upper, str.title, " {} ".format]),
    blank=st.sampled_from([[], [""] * 5]),
)
def test_a_file_as_spreadsheets_save_it(tmp_path_factory, case, blank, **how):
    folder = tmp_path_factory.mktemp("saved")
    first = [cell.replace("True", "TRUE") for cell in ROWS[0]]
    rows = [blank, list(map(case, HEADER)), first, blank, ROWS[1], blank]
    one, two = problems = read(saved(folder / "a.CSV", rows, **how))
    assert problems == read(saved(folder / "clean.csv", [HEADER, *ROWS]))
    assert (one.id, one.prompt, one.depth, two.id, two.depth) == (
        "007",
        ROWS[0][1],
        2,
        "NA",
        None,
    )


def test_spaces_after_separators_are_not_part_of_a_prompt(tmp_path):
    (path := tmp_path / "a.csv").write_text('id, prompt, structure\n1, "a, b", None\n')
    assert read(path)[0].prompt == "a, b"


def test_json_lines_as_windows_saves_them(tmp_path):
    line = json.dumps(
        {"ID": 1, "Prompt": "a\u2028b", "answer": False, "depth": 0}, ensure_ascii=False
    )
    (path := tmp_path / "a.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n".encode())
    [problem] = read(path)
    assert (problem.id, problem.prompt, problem.answer, problem.depth) == (
        "1",
        "a\u2028b",
        "False",
        0,
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"edges": [[0, 1], [1, 0]]}, "cycle"),
        ({"edges": [[1, 1]]}, "cycle"),
        ({"edges": [[0, 2]]}, "out of range"),
        ({"edges": [[-1, 0]]}, "out of range"),
        ({"edges": [[0, 0.5]]}, "edges"),
        ({"nodes": ["n"] * (MAX_NODES + 1)}, "limit"),
        ({"depth": "deep"}, "depth"),
        ({"prompt": " "}, "empty prompt"),
        ({"id": "first"}, "duplicate id"),
    ],
)
def test_a_bad_record_is_named(tmp_path, change, cause):
    good = {"id": "first", "prompt": "p", "nodes": ["a", "b"]}
    bad = good | {"id": "second"} | change
    (path := tmp_path / "a.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(bad)}")
    with pytest.raises(StudyError, match=cause) as caught:
        read(path)
    assert repr(bad["id"]) in str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("prompt\né".encode("cp1252"), "UTF-8"),
        ("prompt\na".encode("utf-16"), "UTF-8"),
        (b'prompt,id\n"cut off', "not CSV"),
        (b"prompt,id\na, b,1", "3 cells under 2"),
        (b"prompt,id\na", "1 cells under 2"),
        (b"prompt,Prompt\na,b", "twice"),
        (b"question,id\na,1", "prompt"),
        (b"prompt,id\n", "no usable problem"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, cause):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(StudyError, match=cause):
        read(path)


@pytest.mark.parametrize(
    "top",
    [
        "My problems\n\n",
        "My problems, second try;;\nMarch;;\n",
        "sep=;\n",
        '"sep=;"\nMy problems\n',
    ],
)
def test_a_title_or_a_separator_line_above_the_header(tmp_path, top):
    body = "id;prompt;depth\n1;a, b, c, d;2\n"
    (path := tmp_path / "a.csv").write_text(top + body)
    [problem] = read(path)
    assert (problem.id, problem.prompt, problem.depth) == ("1", "a, b, c, d", 2)


def test_a_row_that_says_prompt_is_no_header(tmp_path):
    (path := tmp_path / "a.csv").write_text("question,kind\nWhy?,prompt\nHow?,other")
    with pytest.raises(StudyError, match="no `prompt` among the headers question"):
        read(path)


@pytest.mark.parametrize(
    ("header", "meant"),
    [("groups", "group"), ("edge", "edges"), ("Group ID", "group"), ("deph", "depth")],
)
def test_a_header_that_nearly_matches_is_named(tmp_path, header, meant):
    (path := tmp_path / "a.csv").write_text(f"prompt,notes,{header}\na,b,1")
    with pytest.raises(StudyError, match=f"`{header.lower()}` .* close to `{meant}`"):
        read(path)


def test_nan_is_missing_and_a_group_is_one_however_its_number_is_written(tmp_path):
    nan = float("nan")
    rows = [
        {"prompt": "a", "group": g, "answer": nan} for g in (1, 1.0, "1.0", nan, nan)
    ]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [p.group for p in read(path)] == ["1", "1", "1", "a/4", "a/5"]
    assert {p.answer for p in read(path)} == {None}


def test_a_workbook_is_named(tmp_path):
    (path := tmp_path / "a.xlsx").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(StudyError, match=r"\.xlsx workbook.*CSV"):
        read(path)


def test_a_depth_in_scientific_format_is_a_number(tmp_path):
    path = saved(tmp_path / "a.csv", [["prompt", "depth"], ["a", "2.00E+00"]])
    assert read(path)[0].depth == 2


def test_a_workbook_in_a_folder_is_not_passed_over(tmp_path):
    saved(tmp_path / "a.csv", [["prompt"], ["a"]])
    (tmp_path / "b.xlsx").write_bytes(b"PK")
    with pytest.raises(StudyError, match=r"b\.xlsx"):
        read(tmp_path)
