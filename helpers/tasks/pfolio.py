"""P-FOLIO's step graphs. Written from the documented layout, never the real file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from helpers.errors import StudyError
from helpers.tasks.folio import QUESTION
from helpers.tasks.problem import Problem, Unusable, longest_path
from helpers.tasks.records import Located
from helpers.tasks.records import records as file_records

STEP_COLUMNS = (
    "story_id",
    "truth value",
    "premises used",
    "derivation",
    "derivation - corrected",
    "derivation index",
)
STORY_COLUMNS = ("premises - nl", "conclusions - nl")
LABELS = {"T": "True", "F": "False", "U": "Unknown"}
TRUTH_VALUE = r"\b(?:[TFU]|True|TRUE|False|FALSE|Unknown|Uncertain)\b"


def _rows(path: Path, columns: tuple[str, ...]) -> list[Located]:
    if not path.exists():
        raise StudyError(f"{path} is missing: it holds the stories of P-FOLIO.csv.")
    rows = list(file_records(path, columns))
    for column in columns:
        if not rows or not isinstance(rows[0][1], dict) or column not in rows[0][1]:
            raise StudyError(f"{path} has no rows under {column!r}, so is not P-FOLIO.")
    return rows


def _lines(row: dict, column: str) -> list[str]:
    cell = row.get(f"corrected {column}", "").strip() or row[column]
    return [line.strip() for line in cell.split("\n") if line.strip()]


def _label(cell: str) -> str | None:
    """The truth value that a cell starts with, unless it names another as well."""
    letters = [word[0] for word in re.findall(TRUTH_VALUE, cell)]
    is_plain = re.match(TRUTH_VALUE, cell.strip()) and len(set(letters)) == 1
    return LABELS[letters[0]] if is_plain else None


def _step_numbers(rows: list[dict]) -> list[int]:
    found = (re.search(r"\d+", row["derivation index"]) for row in rows)
    return [int(number[0]) for number in found if number]


def _blocks(path: Path, rows: list[Located], joined: bool) -> list[Located]:
    """Split the rows wherever a conclusion starts.

    A note or a stray mark can look like such a start. If the numbering of the steps
    runs on across it, the proof is joined again, or else marked as `cut`.
    """
    pieces: list[tuple[str, list[dict]]] = []
    for place, row in rows:
        if row["truth value" if joined else "story_id"].strip():
            pieces.append((place, []))
        if not pieces:
            raise StudyError(f"{path}, {place}, is a step before any conclusion.")
        pieces[-1][1].append(row)

    blocks: list[Located] = []
    for place, steps in pieces:
        numbers = _step_numbers(steps)
        if blocks and numbers and numbers[0] > 1:
            previous = blocks[-1][1]
            runs_on = _step_numbers(previous["steps"])[-1:] == [numbers[0] - 1]
            if runs_on and not _label(steps[0]["truth value"]):
                previous["steps"] += steps
                continue
            previous["cut"] = True
        story = steps[0]["story_id"].strip() or (blocks and blocks[-1][1]["story"])
        label = steps[0]["truth value"]
        blocks.append((place, {"story": story or "", "label": label, "steps": steps}))
    return blocks


def _join_stories(path: Path, blocks: list[dict]) -> None:
    """Pair each block with the conclusion that has its position in its story."""
    by_story = defaultdict(list)
    for block in blocks:
        by_story[block["story"]].append(block)
    for _, row in _rows(path, STORY_COLUMNS):
        own = by_story[next(iter(row.values())).strip()]
        conclusions = _lines(row, "conclusions - nl")
        if len(conclusions) != len(own):
            continue
        labels = _lines(row, "truth values") if "truth values" in row else []
        for position, block in enumerate(own):
            block["premises"] = _lines(row, "premises - nl")
            block["conclusion"] = conclusions[position]
            if len(labels) == len(own):
                block["story_label"] = labels[position]


def records(path: Path) -> Iterator[Located]:
    """One block of steps for each conclusion, joined to its story.

    The stories are in the same file, to be filled downwards, or in `FOLIO.csv`.
    """
    if path.name == "FOLIO.csv":
        return
    rows = _rows(path, STEP_COLUMNS)
    joined = all(column in rows[0][1] for column in STORY_COLUMNS)
    blocks = _blocks(path, rows, joined)
    if joined:
        premises: list[str] = []
        for _, block in blocks:
            premises = _lines(block["steps"][0], "premises - nl") or premises
            block["premises"] = premises
            conclusion = _lines(block["steps"][0], "conclusions - nl")
            block["conclusion"] = " ".join(conclusion)
    else:
        _join_stories(path.with_name("FOLIO.csv"), [block for _, block in blocks])
    yield from blocks


def read(record: dict, place: str) -> Iterator[Problem]:
    """One conclusion: the premises that its proof uses, and the steps."""
    if not record.get("conclusion"):
        raise Unusable("the block does not join a story")
    if not (label := _label(record["label"])):
        raise Unusable("the truth value is not T, F or U")
    if _label(record.get("story_label", "")) not in (None, label):
        raise Unusable("the truth value is not that of FOLIO.csv")
    if record.get("cut"):
        raise Unusable("the proof may run on into the next block")
    premises = {str(n): text for n, text in enumerate(record["premises"], 1)}
    nodes: list[str] = []
    index, edges = dict[str, int](), []
    for row in record["steps"]:
        text = row["derivation - corrected"].strip() or row["derivation"].strip()
        if not text and row["premises used"].strip():
            raise Unusable("a step has premises and no text")
        if not text:
            continue
        used = dict.fromkeys(re.findall(r"[^\s,，]+", row["premises used"].upper()))
        for name in used:
            if name not in index and name not in premises:
                raise Unusable("a step uses an unknown premise or a later step")
            if name not in index:
                index[name] = len(nodes)
                nodes.append(premises[name])
        name = row["derivation index"].strip().upper()
        if name in index or not re.fullmatch(r"D\d+", name):
            raise Unusable("a step's index is missing or repeated")
        edges += [(index[premise], len(nodes)) for premise in used]
        index[name] = len(nodes)
        nodes.append(text)
    if not nodes:
        raise Unusable("the block has no steps")
    context = " ".join(record["premises"])
    yield Problem(
        id=place,
        group=record["story"],
        prompt=f"{context} {QUESTION} {record['conclusion']}",
        answer=label,
        depth=longest_path(len(nodes), edges),
        nodes=nodes,
        edges=edges,
        context=context,
        structure="gold",
    )
