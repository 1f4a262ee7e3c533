"""Seeded branching proofs of a set depth and fan-in."""

import random

from helpers.errors import StudyError
from helpers.settings import Task
from helpers.tasks.problem import Problem, longest_path
from helpers.tasks.vocabulary import CLASSES, NAMES, traits

IRREGULAR_NODES = (24, 32)  # the fewest and the most


def forward_chain(
    facts: list[str], rules: list[tuple[list[str], str]]
) -> dict[str, int]:
    """Everything that follows, with the round in which it first does."""
    known = dict.fromkeys(facts, 0)
    while new := {
        head: 1 + max(known[part] for part in body)
        for body, head in rules
        if head not in known and all(part in known for part in body)
    }:
        known |= new
    return known


def full_edges(size: int, fan_in: int) -> list[tuple[int, int]]:
    """Number a full tree as a heap read backwards: the conclusion comes last."""
    return [(k, size - 1 - (size - 2 - k) // fan_in) for k in range(size - 1)]


def irregular_edges(rng: random.Random) -> list[tuple[int, int]]:
    """Grow a tree by giving random leaves two or three premises. Its root is last."""
    size = rng.randint(*IRREGULAR_NODES)
    leaves = [size - 1]
    edges: list[tuple[int, int]] = []
    while (free := size - 1 - len(edges)) > 0:
        head = leaves.pop(rng.randrange(len(leaves)))
        premises = range(free - min(free, rng.choice([2, 2, 3])), free)
        edges += [(premise, head) for premise in premises]
        leaves += premises
    return sorted(edges)


def _tree(
    id: str, rng: random.Random, edges: list[tuple[int, int]], true: bool
) -> Problem:
    size = len(edges) + 1
    depth = longest_path(size, edges)
    holds, opposite, asked = traits(rng, true)
    name = rng.choice(NAMES)
    decoy, *kinds = (f"a {kind}" for kind in rng.sample(CLASSES, size))
    said = [*kinds, holds]
    heads = sorted({head for _, head in edges})
    rules = [([said[k] for k, to in edges if to == h], said[h]) for h in heads]
    rules.append(([decoy], opposite))
    facts = [said[node] for node in range(size) if node not in heads]
    derived = forward_chain(facts, rules)
    if derived.keys() != set(said) or derived[holds] != depth:
        raise StudyError(f"The proof of {id} does not follow from its rules.")
    sentences = [f"Everything that is {' and '.join(b)} is {h}." for b, h in rules]
    sentences += [f"{name} is {fact}." for fact in facts]
    context = " ".join(rng.sample(sentences, len(sentences)))
    return Problem(
        id=id,
        group=id,
        prompt=f"{context} True or false: {name} is {asked}.",
        answer=str(true),
        depth=depth,
        nodes=[f"{name} is {predicate}." for predicate in said],
        edges=edges,
        context=context,
        structure="gold",
    )


def generate(task: Task, count: int) -> list[Problem]:
    """Proofs in shuffled order, each checked by forward chaining."""
    levels = range(min(task.depth, len(CLASSES)) + 1)
    if (size := sum(task.fan_in**level for level in levels)) > len(CLASSES):
        raise StudyError(
            f"Depth {task.depth} with fan-in {task.fan_in} is past the limit of "
            f"{len(CLASSES)} nodes for a generated tree."
        )
    irregular = task.form == "irregular"
    kind = "irregular" if irregular else f"{task.depth}-{task.fan_in}"
    problems = []
    for index in range(count):
        id = f"tree-{kind}-{task.seed}-{index}"
        rng = random.Random(id)
        edges = irregular_edges(rng) if irregular else full_edges(size, task.fan_in)
        problems.append(_tree(id, rng, edges, true=index % 2 == 0))
    return problems
