"""Turns files into records, each with the place it came from."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from helpers.errors import StudyError, one_line
from helpers.tasks.tables import table_rows

SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".arrow")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 2 * 1024**3
Located = tuple[str, Any]  # where a record stands in its file, and the record


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not text.strip():
        raise StudyError(f"{path} is empty.")
    return text


def _parse(text: str, path: Path, line: int | None = None) -> Any:
    """One JSON value: a whole file, or the given line of one."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if line is None and error.msg == "Extra data":
            raise StudyError(
                f"{path} holds more than one JSON value. If it has one record on each "
                "line, rename it to end in .jsonl."
            ) from error
        raise StudyError(
            f"{path}, line {line or error.lineno}, is cut short or is not JSON at "
            f"character {error.colno}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise StudyError(f"{path} holds a value too long or deep to read.") from error


def _numbered(rows: Any) -> Iterator[Located]:
    return ((f"record {number}", row) for number, row in enumerate(rows, 1))


def _json_records(path: Path) -> Iterator[Located]:
    """The members of a JSON array or of an object of records, or else one record."""
    whole = _parse(_text(path), path)
    if isinstance(whole, list):
        return _numbered(whole)
    if not isinstance(whole, dict):
        raise StudyError(f"{path} holds no records.")
    if all(isinstance(member, dict) for member in whole.values()):
        return iter(whole.items())
    return _numbered([whole])


def _json_lines(path: Path) -> Iterator[Located]:
    for number, line in enumerate(_text(path).split("\n"), 1):
        if line.strip():
            yield f"line {number}", _parse(line, path, number)


def dataset_records(dataset: Any) -> Iterator[Located]:
    """The rows of a `datasets.Dataset`, with each class label as its name."""
    names = {
        column: feature.names
        for column, feature in dataset.features.items()
        if hasattr(feature, "names")
    }
    for place, row in _numbered(dataset):
        for column, labels in names.items():
            is_labelled = row[column] is not None and row[column] >= 0
            row[column] = labels[row[column]] if is_labelled else None
        yield place, row


def _columnar_records(path: Path) -> Iterator[Located]:
    import datasets  # slow to import, and rarely needed

    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    kind = path.suffix.lower().lstrip(".")
    with TemporaryDirectory() as scratch:
        # Under a plain name, since `datasets` reads a path as a pattern.
        (link := Path(scratch, f"data.{kind}")).symlink_to(path.resolve())
        try:
            if kind == "arrow":
                dataset = datasets.Dataset.from_file(str(link))
            else:
                dataset = datasets.Dataset.from_parquet(str(link), cache_dir=scratch)
        except Exception as error:  # each format has its own family of errors
            raise StudyError(f"{path} is not a whole {kind.title()} file.") from error
        yield from dataset_records(dataset)


def hub_records(name: str, subset: str | None, split: str) -> Iterator[Located]:
    """One split of a dataset on the Hugging Face hub."""
    import datasets

    try:
        dataset = datasets.load_dataset(name, subset, split=split)
    except Exception as error:  # the hub client has its own family of errors
        raise StudyError(
            f"Cannot get the split {split!r} of the dataset {name}: {one_line(error)}"
        ) from error
    return dataset_records(dataset)


def records(path: Path, expected: Collection[str]) -> Iterator[Located]:
    """A file's records, by its extension. A table's header names `expected` columns."""
    suffix = path.suffix.lower()
    if path.stat().st_size > MAX_BYTES:
        raise StudyError(f"{path} is past the limit of 2 GB for one file.")
    if suffix in WORKBOOKS:
        raise StudyError(
            f"{path} is a {suffix} workbook, which is not read. Save its sheet as "
            '"CSV UTF-8".'
        )
    if suffix in (".csv", ".tsv"):
        return table_rows(_text(path), path, expected)
    if suffix in (".parquet", ".arrow"):
        return _columnar_records(path)
    return _json_records(path) if suffix == ".json" else _json_lines(path)
