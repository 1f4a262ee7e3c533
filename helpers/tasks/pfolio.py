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


def records(path: Path) -> Iterator[Located]:
    """One block of steps for each conclusion, joined to its story.

    The stories are in the same file, to be filled downwards, or in `FOLIO.csv`
    beside it, where a block finds its conclusion by its position in the story.
    """
    if path.name == "FOLIO.csv":
        return
    rows = _rows(path, STEP_COLUMNS)
    joined = all(column in rows[0][1] for column in STORY_COLUMNS)
    blocks: list[Located] = []
    story, premises = "", list[str]()
    for place, row in rows:
        story = row["story_id"].strip() or story
        premises = (_lines(row, "premises - nl") if joined else []) or premises
        if row["truth value" if joined else "story_id"].strip():
            block = {"story": story, "label": row["truth value"], "steps": []}
            if joined:
                conclusion = " ".join(_lines(row, "conclusions - nl"))
                block |= {"premises": premises, "conclusion": conclusion}
            blocks.append((place, block))
        if not blocks:
            raise StudyError(f"{path}, {place}, is a step before any conclusion.")
        blocks[-1][1]["steps"].append(row)
    if not joined:
        by_story = defaultdict(list)
        for _, block in blocks:
            by_story[block["story"]].append(block)
        for _, row in _rows(path.with_name("FOLIO.csv"), STORY_COLUMNS):
            own = by_story[next(iter(row.values())).strip()]
            if len(conclusions := _lines(row, "conclusions - nl")) == len(own):
                for block, conclusion in zip(own, conclusions, strict=True):
                    block["premises"] = _lines(row, "premises - nl")
                    block["conclusion"] = conclusion
    yield from blocks


def read(record: dict, place: str) -> Iterator[Problem]:
    """One conclusion: the premises that its proof uses, and the steps."""
    if not record.get("conclusion"):
        raise Unusable("the block does not join a story")
    if not (label := re.match(r"\s*([TFU])\b", record["label"])):
        raise Unusable("the truth value is not T, F or U")
    premises = {str(n): text for n, text in enumerate(record["premises"], 1)}
    nodes: list[str] = []
    index, edges = dict[str, int](), []
    for row in record["steps"]:
        if not (
            text := row["derivation - corrected"].strip() or row["derivation"].strip()
        ):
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
        answer=LABELS[label[1]],
        depth=longest_path(len(nodes), edges),
        nodes=nodes,
        edges=edges,
        context=context,
        structure="gold",
    )
