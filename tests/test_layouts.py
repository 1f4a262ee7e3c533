"""The layouts in which people really have the public datasets."""

import json
import re
import subprocess
import sys
from pathlib import Path

import datasets
import pytest

from helpers import StudyError
from helpers.settings import Task
from helpers.tasks.load import READERS, load

SUM = {"question": "1 + 1?", "answer": "It is <<1+1=2>>2.\n#### 2"}


def read(reader, path):
    return load(Task(reader=reader, path=path), path.parent, 1).problems


@pytest.mark.parametrize(
    ("file", "reader", "answers", "depths", "nodes", "groups"),
    [
        ("gsm8k.parquet", "gsm8k", ["10"], [1], 2, 1),
        ("gsm8k_socratic.jsonl", "gsm8k", ["6"], [0], 2, 1),
        ("math_folder", "math", ["37"], [1], 2, 1),
        ("math_no_answer.jsonl", "math", ["37"], [1], 2, 1),
        ("folio_lettered.json", "folio", ["Unknown"], [None], 0, 1),
        ("prontoqa_no_explanation.json", "prontoqa", ["True"], [None], 0, 1),
        ("proofwriter_flat.jsonl", "proofwriter", ["True", "False"], [1, 2], 0, 1),
        (
            "proofwriter_repeated_id.json",
            "proofwriter",
            ["True", "Unknown"],
            [None] * 2,
            0,
            1,
        ),
        (
            "proofwriter_ids_without_question.json",
            "proofwriter",
            ["True", "Unknown"],
            [None] * 2,
            0,
            2,
        ),
    ],
)
def test_a_collected_layout(samples, file, reader, answers, depths, nodes, groups):
    problems = read(reader, samples / "cases/layouts" / file)
    assert [problem.answer for problem in problems] == answers
    assert [problem.depth for problem in problems] == depths
    assert len(problems[0].nodes) == nodes
    assert not re.search(r"\?|\*\*", " ".join(problems[0].nodes))
    assert len({problem.group for problem in problems}) == groups
    assert len({problem.id for problem in problems}) == len(problems)


@pytest.mark.parametrize(
    ("file", "reader", "cause"),
    [
        ("gsm8k_lines_named.json", "gsm8k", r"rename it to end in \.jsonl"),
        ("gsm8k_split_answer.jsonl", "gsm8k", "####"),
        ("prosqa.json", "prontoqa", "fields test_example; or context.*`custom`"),
    ],
)
def test_a_collected_layout_that_is_refused(samples, file, reader, cause):
    with pytest.raises(StudyError, match=cause):
        read(reader, samples / "cases/layouts" / file)


@pytest.mark.parametrize("reader", sorted(set(READERS) - {"pfolio"}))
@pytest.mark.parametrize("value", [None, 3, [], {"a": 1}])
def test_a_value_of_the_wrong_kind_shows_no_python_error(tmp_path, reader, value):
    for fields in READERS[reader].fields:
        record = dict.fromkeys(fields.split(), value)
        (path := tmp_path / "a.jsonl").write_text(json.dumps(record))
        if reader == "custom" and value == 3:
            assert read(reader, path)[0].prompt == "3"
            continue
        with pytest.raises(StudyError, match=r"a\.jsonl") as caught:
            read(reader, path)
        assert not re.search("object|Type|unpack|indices", str(caught.value))


def test_parquet_arrow_and_a_hub_layout_read_alike(tmp_path):
    dataset = datasets.Dataset.from_list([SUM, SUM | {"question": "Again?"}])
    dataset.to_parquet(parquet := tmp_path / "data [1].parquet")
    dataset.save_to_disk(tmp_path / "saved")
    dataset.to_parquet(tmp_path / "repository/data/test-00000-of-00001.parquet")
    hub = Task(reader="gsm8k", hub=str(tmp_path / "repository"), split="test")
    for problems in (
        read("gsm8k", parquet),
        read("gsm8k", tmp_path / "saved"),
        load(hub, tmp_path, 1).problems,
    ):
        assert [(p.prompt, p.answer) for p in problems] == [
            ("1 + 1?", "2"),
            ("Again?", "2"),
        ]
    with pytest.raises(StudyError, match="Cannot get the split 'train'"):
        load(hub.model_copy(update={"split": "train"}), tmp_path, 1)
    parquet.write_bytes(parquet.read_bytes()[:-20])
    with pytest.raises(StudyError, match="not a whole Parquet file"):
        read("gsm8k", parquet)


def test_a_class_label_is_read_as_its_name(tmp_path):
    rows = datasets.Dataset.from_dict({"prompt": ["a", "b"], "answer": [1, -1]})
    rows = rows.cast_column("answer", datasets.ClassLabel(names=["No", "Yes"]))
    rows.to_parquet(path := tmp_path / "a.parquet")
    assert [problem.answer for problem in read("custom", path)] == ["Yes", None]


def test_count_applies_to_a_file_and_blank_depths_are_counted(project):
    (project / "a.csv").write_text("prompt,depth\na,1\nb,\nc,NaN\nd,2")
    study = Path(sys.executable).with_name("study")
    command = [study, "problems", "custom", "a.csv", "--count", "3"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert len(done.stdout.splitlines()) == 3
    assert "Left out of the depth probe 2: the depth is blank." in done.stderr


@pytest.mark.parametrize(
    ("file", "reader", "depths", "nodes"),
    [
        ("prontoqa_cases.json", "prontoqa", [2], 5),
        ("prontoqa_contradiction.json", "prontoqa", [5], 16),
        ("pfolio_stray_id", "pfolio", [3], 7),
        ("pfolio_note_in_label.csv", "pfolio", [3], 7),
        ("pfolio_label_conflict", "pfolio", [3], 7),
        ("math_export.jsonl", "math", [1], 2),
        ("gsm8k_empty_step.jsonl", "gsm8k", [1, 0], 2),
    ],
)
def test_a_collected_proof_has_its_whole_graph(samples, file, reader, depths, nodes):
    path = samples / "cases/open/layouts" / file
    reading = load(Task(reader=reader, path=path), path.parent, 1)
    assert [problem.depth for problem in reading.problems] == depths
    assert len(reading.problems[0].nodes) == nodes
    assert reading.skipped.total() == ("conflict" in file)
