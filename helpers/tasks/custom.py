"""The user's own problems, from any kind of file that is read."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

from helpers.errors import StudyError
from helpers.tasks.problem import Problem, longest_path


class Row(BaseModel, coerce_numbers_to_str=True):
    """The columns. Only `prompt` is required, and any others are ignored."""

    prompt: str
    id: str | None = None
    group: str | None = None
    answer: str | None = None
    depth: NonNegativeInt | None = None
    nodes: list[str] = []
    edges: list[tuple[int, int]] = []
    context: str | None = None
    structure: Literal["gold", "approximate", "none"] | None = None
    ambiguous: NonNegativeInt = 0


# Words of their own that happen to be one letter from a column's name.
OTHER_WORDS = {
    "notes",
    "note",
    "codes",
    "modes",
    "models",
    "content",
    "contest",
    "death",
}
NO_NUMBER = ("na", "n/a", "#n/a", "null", "none")


def _is_missing(key: str, value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    if isinstance(value, str):
        is_nan = value in ("nan", "NaN") and key != "id"
        return not value or is_nan or (key == "depth" and value.lower() in NO_NUMBER)
    return value is None


@lru_cache
def _check_headers(names: tuple[str, ...]) -> None:
    """Stop at a header that seems meant for a column which the record lacks."""
    lacking = [field for field in Row.model_fields if field not in names]
    for name in sorted(set(names) - set(Row.model_fields) - OTHER_WORDS):
        stem = re.sub(r"[ _-]?(ids?|name)$", "", name)
        if meant := get_close_matches(stem or name, lacking, 1, 0.8):
            raise StudyError(
                f"the header `{name}` is not read, but is close to `{meant[0]}`. "
                "Rename it to that, or to something else if it is another thing"
            )
    if "prompt" not in names:
        raise StudyError(f"there is no `prompt` among the headers {', '.join(names)}")


def _fields(record: dict) -> dict[str, Any]:
    """Keys in lower case, missing values dropped, and JSON cells parsed."""
    fields = {}
    for name, value in record.items():
        key = name.strip().lower()
        if _is_missing(key, value):
            continue
        if key in ("nodes", "edges") and isinstance(value, str):
            try:
                value = json.loads(value)
            except ValueError as error:
                raise StudyError(f"{key} is not a JSON list") from error
        if key == "answer" and str(value).lower() in ("true", "false"):
            value = str(value).title()  # spreadsheets write TRUE
        if key == "group" and re.fullmatch(r"-?\d+\.0+", str(value)):
            value = str(value).partition(".")[0]  # a blank makes pandas write 1 as 1.0
        if key == "depth" and re.fullmatch(r"[\d.]+[eE][+-]?\d+", str(value)):
            value = float(value)  # as a spreadsheet's scientific format writes it
        fields[key] = str(value).lower() if key == "structure" else value
    return fields


def read(record: dict, place: str) -> Iterator[Problem]:
    """One row. With no `depth` column, depth is the longest path of the graph."""
    names = [name.strip().lower() for name in record]
    _check_headers(tuple(names))
    fields = _fields(record)
    try:
        row = Row.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        name = f" of problem {fields['id']!r}" if "id" in fields else ""
        raise StudyError(f"{fault['loc'][0]}{name}: {fault['msg']}") from error
    id = row.id or place
    parts: dict[str, Any] = row.model_dump() | {
        "id": id,
        "group": row.group or id,
        "context": row.context or (row.prompt if row.nodes else ""),
        "structure": row.structure or ("gold" if row.nodes else "none"),
    }
    problem = Problem(**parts)
    if row.nodes and "depth" not in names:
        problem = replace(problem, depth=longest_path(len(row.nodes), row.edges))
    yield problem
