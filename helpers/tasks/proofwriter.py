"""ProofWriter: the DAG of each proved question's first proof."""

import re
from collections.abc import Iterator
from dataclasses import replace

from helpers.tasks.problem import Problem, Unusable, longest_path
from helpers.tasks.prontoqa import lettered

NAF = "Nothing shows otherwise."


def _dag(proof: str, texts: dict[str, str]) -> tuple[list[str], list[tuple[int, int]]]:
    """Parse `((premises) -> (rule % conclusion))`, merging nodes by id.

    A bare NAF has no identity, so each use of it is a node. A repeated sub-proof
    adds nothing: its conclusion already has its premises.
    """
    tokens = iter(re.findall(r"\w+|[()]", proof))
    index: dict[str, int] = {}
    edges: list[tuple[int, int]] = []

    def parse(token: str) -> tuple[str, list]:
        if token != "(":
            return token, []
        next(tokens)
        premises = [parse(first) for first in iter(tokens.__next__, ")")]
        _, _rule, conclusion, _, _ = (t for _, t in zip(range(5), tokens, strict=False))
        return conclusion, premises

    def add(key: str, premises: list) -> int:
        key = f"NAF {len(index)}" if key == "NAF" else key
        if key not in index:
            below = dict.fromkeys(add(*premise) for premise in premises)
            index[key] = len(index)
            edges.extend((premise, index[key]) for premise in below)
        return index[key]

    add(*parse(next(tokens)))
    return [NAF if key.startswith("NAF") else texts[key] for key in index], edges


def _group(id: str) -> str:
    """The theory that an id names. The open and closed worlds share theories."""
    return re.sub(r"^ProofWriter_|-?[OC]WA|_Q\d+$", "", id)


def read(record: dict, place: str) -> Iterator[Problem | Unusable]:
    """The questions of one theory, which is their group."""
    if "options" in record:
        problem = lettered(record, place)
        yield replace(problem, group=_group(problem.id)) if "id" in record else problem
        return
    group = _group(record["id"])
    if "QDep" in record:  # one question to a record, with its depth and no graph
        answer = str(record["answer"]).title()
        prompt = f"{record['theory']} True or false: {record['question']}"
        if answer not in ("True", "False"):
            raise Unusable("the question has no proof")
        yield Problem(place, group, prompt, answer, int(record["QDep"]))
        return
    facts = {key: fact["text"] for key, fact in record["triples"].items() if fact}
    for key, question in record["questions"].items():
        if not question:  # exports from the hub fill absent keys with null
            continue
        if not (proofs := question.get("proofsWithIntermediates")):
            yield Unusable("the question has no proof")
            continue
        steps = dict(proofs[0]["intermediates"] or {})
        texts = facts | {name: step["text"] for name, step in steps.items() if step}
        nodes, edges = _dag(proofs[0]["representation"], texts)
        if longest_path(len(nodes), edges) != question["QDep"]:
            yield Unusable("the proof's depth is not QDep")
            continue
        yield Problem(
            id=f"{record['id']}/{key}",
            group=group,
            prompt=f"{record['theory']} True or false: {question['question']}",
            answer=str(question["answer"]),
            depth=question["QDep"],
            nodes=nodes,
            edges=edges,
            context=record["theory"],
            structure="gold",
        )
