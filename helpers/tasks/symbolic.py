"""Decides exactly whether two LaTeX expressions are equal. It runs as a script.

Each line of input is a JSON pair, and each line of output is true, false or null. A
tower of powers can keep SymPy busy for ever, where no signal handler or thread could
stop it, so the process ends itself if a comparison takes too long.
"""

import json
import signal
import sys
from collections.abc import Iterable
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

SECONDS = 5
NORMALISATION = NormalizationConfig(malformed_operators=True, boxed="none")
CONVERSION = ConversionConfig(
    interpret_as_mixed_fractions=False, lowercase_symbols=False
)


def _every(results: Iterable[bool | None]) -> bool | None:
    found = list(results)
    return False if False in found else None if None in found else True


def _in_order(said: Any, right: Any) -> bool | None:
    return len(said) == len(right) and _every(map(equal, said, right))


def _in_any_order(said: Any, right: Any) -> bool:
    unmatched = list(right)
    for item in said:
        matches = [other for other in unmatched if equal(item, other)]
        if not matches:
            return False
        unmatched.remove(matches[0])
    return not unmatched


def _members(value: Any) -> Any:
    """A list's members as they were written, with any repeats."""
    return getattr(value, "_unsorted_args", value.args)


def _value_of(statement: Any) -> Any:
    """The 5 of `x = 5`, `2 + 3 = 5` or `x = 2 + 3 = 5`. Anything else is unchanged."""
    steps = _members(statement) if isinstance(statement, sympy.And) else [statement]
    if not all(isinstance(step, sympy.Eq) for step in steps):
        return statement
    if isinstance(steps[0].lhs, sympy.Symbol | AppliedUndef):
        return steps[-1].rhs
    return steps[-1].rhs if equal(steps[0].lhs, steps[-1].rhs) else statement


def _exact(expression: Any) -> Any:
    """An expression with each decimal as the fraction that it spells, and i as √-1."""
    fractions = {x: sympy.Rational(str(x)) for x in expression.atoms(sympy.Float)}
    worked_out = expression.xreplace(fractions).doit()
    imaginary = {x: sympy.I for x in worked_out.free_symbols if str(x) == "i"}
    return worked_out.xreplace(imaginary)


def _same_number(said: Any, right: Any) -> bool | None:
    """A decimal that only rounds to the right value is neither right nor wrong."""
    stated, expected = _exact(said), _exact(right)
    if stated.has(sympy.nan, sympy.zoo):
        return None
    if stated == expected or (same := (stated - expected).equals(0)):
        return True
    has_decimal = said.has(sympy.Float) or right.has(sympy.Float)
    if has_decimal and stated.is_number and expected.is_finite:
        return None if abs(stated - expected) < abs(expected) / 100 else False
    return same


def _same_relation(said: Any, right: Any) -> bool:
    """Two relations agree if one is the other multiplied through by a number."""
    ratio = sympy.simplify(_exact(said.lhs - said.rhs) / _exact(right.lhs - right.rhs))
    if not (ratio.is_number and ratio.is_nonzero):
        return False
    return said.rel_op == (right.rel_op if ratio > 0 else right.reversed.rel_op)


def equal(said: Any, right: Any) -> bool | None:
    """Whether two parsed answers are the same, or None if that cannot be told."""

    def both(kind: Any) -> bool:
        return isinstance(said, kind) and isinstance(right, kind)

    def either(kind: Any) -> bool:
        return isinstance(said, kind) or isinstance(right, kind)

    if both(sympy.Eq) and said.lhs == right.lhs:
        return equal(said.rhs, right.rhs)
    if both(Relational):
        return _same_relation(said, right)
    if both(sympy.And):
        return _in_any_order(_members(said), _members(right))
    said, right = _value_of(said), _value_of(right)
    if either(Relational | sympy.And):
        if not either(sympy.Interval | sympy.Union):
            return None
        said, right = (
            x if isinstance(x, sympy.Set) else x.as_set() for x in (said, right)
        )
    if either(sympy.MatrixBase):
        if not both(sympy.MatrixBase):
            return None
        return said.shape == right.shape and _in_order(list(said), list(right))
    if both(sympy.FiniteSet) or both(sympy.Union):
        return _in_any_order(_members(said), _members(right))
    if both(sympy.Interval):
        same_ends = said.args[2:] == right.args[2:]
        return same_ends and _in_order(said.args[:2], right.args[:2])
    if both(sympy.Tuple):
        return _in_order(said, right)
    if both(sympy.Expr):
        return _same_number(said, right)
    if said == right or either(sympy.Expr):
        return said == right
    # A pair such as (1, 2) is parsed as an interval, and (2, 1) as a tuple.
    return None if either(sympy.FiniteSet | sympy.Union) else False


def _parsed(text: str) -> Any:
    return latex2sympy(
        text, normalization_config=NORMALISATION, conversion_config=CONVERSION
    )


def main() -> None:
    """Answer each pair until the input ends."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for line in sys.stdin:
        signal.alarm(SECONDS)
        try:
            same = equal(*map(_parsed, json.loads(line)))
        except Exception:  # the parser raises the base class
            same = None
        signal.alarm(0)
        print(json.dumps(None if same is None else bool(same)), flush=True)


if __name__ == "__main__":
    main()
