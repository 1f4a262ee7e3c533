"""Compares two values that are written as numbers or as LaTeX."""

import json
import os
import re
import subprocess
import sys
import threading
from fractions import Fraction
from functools import cache, lru_cache
from pathlib import Path

from helpers.errors import StudyError

NUMBER = re.compile(
    r"[-+]?(?:\d{1,3}(?:[, ]\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
)
IN_BASE = re.compile(r"([\dA-Z.]*\d[\dA-Z.]*)_\{?(\d+)\}?")
# The parser would drop these or read them as arithmetic: bases, times, ratios, dates,
# ranges, ellipses, primes, congruences, degrees, bars, transposes and spaced digits.
MISREAD = re.compile(
    r"[\d)}]_|:|^\d+-\d+$|\d+([-/])\d+\1\d+|\\[lc]?dots|\.\.|['′°%]|mod\b|\d \d"
    r"|\\(?:approx|overline|bar|dot|hat|vec|mp)\b|\^\{?T"
)
MIXED_NUMBER = re.compile(r"(?<![\w.^])(\d+) ?(\\[dt]?frac\{\d+\}\{\d+\})")
# The parser would add the two factors of 2(3), as it does the parts of a mixed number.
PRODUCT = re.compile(
    r"((?<![\w.^])[\d.]+|\)|\\[dt]?frac\{\d+\}\{\d+\}) ?"
    r"(?=\(|\\left\(|\\[dt]?frac|(?<=[)}])\d)"
)
TURN = threading.Lock()


def number(text: str) -> Fraction | None:
    """The value of a plain number, such as 1,800.50 or 2.5e7."""
    if not NUMBER.fullmatch(text) or re.match(r"[-+]?0[, ]", text):
        return None
    return Fraction(re.sub("[, ]", "", text))


def _as_latex(text: str) -> str:
    """Rewrite the plain notations that the parser would take for something else."""
    if (value := number(text)) is not None and "e" in text.lower():
        return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
    text = re.sub(r"(\d) (\d+)/(\d+)", r"\1\\frac{\2}{\3}", text)
    text = re.sub(r"\\[dt]?frac ?(\d) ?(\d)", r"\\frac{\1}{\2}", text)
    text = MIXED_NUMBER.sub(r"(\1+\2)", text)
    return PRODUCT.sub(r"\1\\cdot ", text)


@cache
def _comparer(process_id: int) -> subprocess.Popen:
    """This process's own copy of symbolic.py. It ends when its input closes."""
    script = Path(__file__).with_name("symbolic.py")
    return subprocess.Popen(
        [sys.executable, "-P", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # so that interrupting a notebook leaves it running
    )


@lru_cache(maxsize=2**16)
def _symbolically_equal(said: str, right: str) -> bool | None:
    with TURN:
        comparer = _comparer(os.getpid())
        assert comparer.stdin and comparer.stdout
        line = ""
        try:
            print(json.dumps([said, right]), file=comparer.stdin, flush=True)
            line = comparer.stdout.readline()
        finally:
            if not line:  # a late reply must never be taken for that to the next pair
                comparer.kill()
                _comparer.cache_clear()
    if not line and comparer.wait() > 0:
        raise StudyError(f"Cannot grade mathematics. Try running {comparer.args!r}.")
    return json.loads(line) if line else None


def same_value(said: str, right: str) -> bool | None:
    """Whether two values are exactly equal, or None if that cannot be told."""
    numbers = number(said), number(right)
    if None not in numbers:
        return numbers[0] == numbers[1]
    said, right = _as_latex(said), _as_latex(right)
    spaces = r"(?<!\d) | (?!\d)"
    if re.sub(spaces, "", said) == re.sub(spaces, "", right):
        return True
    in_base, right_in_base = IN_BASE.fullmatch(said), IN_BASE.fullmatch(right)
    if in_base and right_in_base:
        return in_base.groups() == right_in_base.groups()
    if MISREAD.search(said) or MISREAD.search(right):
        return None
    return _symbolically_equal(said, right)
