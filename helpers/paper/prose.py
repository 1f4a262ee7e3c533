"""What the sentences of `paper.qmd` call: values, and the checks that keep them true.

Each call leaves text or an empty span in its line, and `prose.lua` acts on the spans.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from IPython.display import Markdown

from helpers.paper.markdown import bounded, spread


class Absent:
    """Stands for rows that no run has written, and for anything computed from them."""

    __pandas_priority__ = 5000  # pandas and numpy then leave arithmetic to this class
    __array_ufunc__ = None
    __iter__ = None

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *_arguments: Any, **_options: Any) -> Any:
        return self

    __getitem__ = __abs__ = __neg__ = __invert__ = __and__ = __or__ = __call__
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __call__
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rand__ = __ror__ = __call__
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __call__


ABSENT = Absent()


def _span(kind: str) -> Markdown:
    return Markdown(f"[]{{.{kind}}}")


def is_true(condition: Any) -> bool:
    """Whether there are rows, and the condition holds of each."""
    if isinstance(condition, pd.DataFrame) and (condition.dtypes != "bool").any():
        return True  # a table of results stands for its having been run
    return condition is not ABSENT and bool(np.size(condition) and np.all(condition))


def say(values: Any, digits: int = 2) -> Markdown:
    """Write a number, or the range of a column.

    If the value is absent, its paragraph is left out.
    """
    if values is ABSENT:
        return _span("absent")
    values = pd.Series(values)
    if values.empty or values.isna().any():
        return _span("untrue")
    return Markdown(spread(values, digits))


def say_interval(rows: Any, digits: int = 2) -> Markdown:
    """Write the `estimate` of one row, with its `low` and `high`."""
    if rows is ABSENT:
        return _span("absent")
    row = rows.squeeze()
    if row.ndim != 1 or pd.isna(row.estimate):
        return _span("untrue")
    return Markdown(bounded(row, digits))


def holds(*conditions: Any) -> Markdown:
    """Fail the render, quoting this line, unless every condition holds.

    If a condition is about absent rows, the paragraph is left out.
    """
    if any(condition is ABSENT for condition in conditions):
        return _span("absent")
    return _span("kept" if all(map(is_true, conditions)) else "untrue")


def when(*conditions: Any) -> Markdown:
    """Leave this line out unless every condition holds, and every table was run."""
    return _span("kept" if all(map(is_true, conditions)) else "omitted")
