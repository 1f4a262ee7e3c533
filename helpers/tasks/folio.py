"""FOLIO v0.0 and v2. It has no proofs, so statements that share a predicate join."""

import re
from collections.abc import Iterator
from itertools import combinations

from helpers.files import digest
from helpers.tasks.problem import Problem, Unusable
from helpers.tasks.prontoqa import lettered

QUESTION = "True, false or unknown:"


def _lines(value: str | list[str]) -> list[str]:
    lines = value.split("\n") if isinstance(value, str) else value
    return [line.strip() for line in lines if line.strip()]


def _predicates(formula: str) -> set[str]:
    """Names that take arguments. Parentheses need not balance."""
    unquantified = re.sub(r"[∀∃]\s*[a-z]", " ", formula)
    return set(re.findall(r"(\w[\w.+'’-]*)\s*\(", unquantified))


def read(record: dict, place: str) -> Iterator[Problem | Unusable]:
    """One conclusion. It is a node only where the file gives its formula."""
    if "options" in record:
        yield lettered(record, place)
        return
    nodes, formulas = _lines(record["premises"]), _lines(record["premises-FOL"])
    if len(nodes) != len(formulas):
        yield Unusable("premises and formulas differ in number")
        return
    context, conclusion = " ".join(nodes), record["conclusion"].strip()
    if record.get("conclusion-FOL"):
        nodes, formulas = [*nodes, conclusion], [*formulas, record["conclusion-FOL"]]
    names = [_predicates(formula) for formula in formulas]
    pairs = combinations(range(len(nodes)), 2)
    yield Problem(
        id=place,
        group=str(record.get("story_id", digest(context)[:16])),
        prompt=f"{context} {QUESTION} {conclusion}",
        answer=record["label"].replace("Uncertain", "Unknown"),
        depth=None,
        nodes=nodes,
        edges=[(i, j) for i, j in pairs if names[i] & names[j]],
        context=context,
        structure="approximate",
    )
