"""Markdown in which every value from a table or a config stays plain text."""

import re
from collections.abc import Iterable

import pandas as pd

BLANK = "–"
NAMES = {
    "euclidean": "Euclidean",
    "poincare": "Poincaré",
    "lorentz": "Lorentz",
    "squared_euclidean": "squared Euclidean",
    "mlp": "MLP",
    "kl": "KL from the output",
    "layer": "block",
    "dim": "dimension",
    "label": "model",
    "spearman": "Spearman",
}


def named(key: object, title: bool = False) -> str:
    """Write a column's name or value as a reader should see it."""
    name = NAMES.get(str(key), str(key).replace("_", " "))
    return name[:1].upper() + name[1:] if title else name


def text(value: object) -> str:
    """Escaped, on one line."""
    plain = BLANK if pd.isna(value) else " ".join(str(value).split())
    return re.sub(r"([!-+/:-@\[-`{-~])", r"\\\1", plain)


def number(value: float, digits: int = 3) -> str:
    """Rounded, with a true minus sign and no negative zero."""
    return BLANK if pd.isna(value) else f"{value:z,.{digits}f}".replace("-", "−")


def interval(
    table: pd.DataFrame, name: str | None = None, digits: int = 3
) -> pd.Series:
    """Write a column with its `_low` and `_high`, or `estimate`, `low` and `high`."""
    names = (
        [name, f"{name}_low", f"{name}_high"] if name else ["estimate", "low", "high"]
    )
    value, low, high = (table[column].map(number, digits=digits) for column in names)
    return (value + " [" + low + ", " + high + "]").mask(value == BLANK, BLANK)


def listed(items: Iterable[str]) -> str:
    """As in a sentence: a, b and c."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def pipe_table(table: pd.DataFrame) -> str:
    """Each column is as wide as its longest word and a share of its usual cell."""
    cells = table.map(lambda v: number(v) if isinstance(v, float) else v)
    rows = [list(table.columns), *cells.to_numpy().tolist()]
    rules = []
    for column in zip(*rows, strict=True):
        word = max(len(w) for cell in column for w in [*str(cell).split(), ""])
        lengths = [len(str(cell)) for cell in column[1:]]
        usual = sum(lengths) // len(lengths)
        width = max(word, min(max(lengths), 14 + usual // 2))
        rules.append(":" + "-" * (4 * (3 + width)))
    lines = [[text(cell) for cell in row] for row in rows]
    return "\n".join(
        f"| {' | '.join(line)} |" for line in [lines[0], rules, *lines[1:]]
    )


def spread(values: pd.Series, digits: int = 2) -> str:
    """Write the least and the greatest of some values, or one if they round alike."""
    ends = [number(values.min(), digits), number(values.max(), digits)]
    return " to ".join(dict.fromkeys(ends))


def bounded(row: pd.Series, digits: int = 2) -> str:
    """Write one row's `estimate` with its `low` and `high`."""
    value, low, high = (number(row[end], digits) for end in ("estimate", "low", "high"))
    return f"{value} [{low}, {high}]"
