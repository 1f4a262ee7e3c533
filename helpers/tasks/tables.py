"""Reads CSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from helpers.errors import StudyError

SEPARATORS = ",;\t"
MAX_TITLE_LINES = 20


def _name(cell: str) -> str:
    return " ".join(cell.lower().split())


def _find_header(lines: list[str], expected: Collection[str]) -> tuple[int, str]:
    """The header's line number, from 0, and the separator.

    The header is the first line that names an expected column, provided that the
    lines above it have fewer cells, as titles do. Otherwise it is the first with text.
    """
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    candidates: list[tuple[int, int, str]] = []
    for number, line in enumerate(lines):
        if (declared and number == 0) or not line.strip(f'{SEPARATORS}" '):
            continue
        separator = declared[1] if declared else max(SEPARATORS, key=line.count)
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
        names = set(map(_name, cells)) - {""}
        under_titles = all(count < max(2, len(names)) for count, _, _ in candidates)
        if under_titles and not names.isdisjoint(expected):
            return number, separator
        candidates.append((len(names), number, separator))
    return candidates[0][1:] if candidates else (0, ",")


def table_rows(
    text: str, path: Path, expected: Collection[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows that are not blank, trimmed, and keyed by header in lower case."""
    csv.field_size_limit(len(text) + 1)
    lines = text.split("\n", MAX_TITLE_LINES)
    start, separator = _find_header(lines[:MAX_TITLE_LINES], expected)
    body = io.StringIO("\n".join(lines[start:]))
    rows = csv.reader(body, delimiter=separator, strict=True, skipinitialspace=True)
    names: list[str] = []
    number = start
    try:
        for number, cells in enumerate(rows, start + 1):
            if not "".join(cells).strip():
                continue
            if not names:
                names = [_name(cell) for cell in cells]
                if len(set(names) - {""}) < len(names) - names.count(""):
                    raise StudyError(f"{path} names a column twice.")
            elif len(cells) < len(names) or "".join(cells[len(names) :]).strip():
                raise StudyError(
                    f"{path}, row {number}, has {len(cells)} cells under "
                    f"{len(names)} headers."
                )
            elif [_name(cell) for cell in cells] != names:  # joined files repeat it
                values = (cell.strip() for cell in cells)
                yield f"row {number}", dict(zip(names, values, strict=False))
    except csv.Error as error:
        raise StudyError(
            f"{path}, row {number + 1}, is not CSV: a quotation mark is misplaced or "
            "never closed."
        ) from error
