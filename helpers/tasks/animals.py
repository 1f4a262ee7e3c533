"""Chains of rules in one-token words, which a small model can be taught to follow.

Each problem states two chains of equal length. One ends in "shy" and the other in
"not shy", so the answer needs the whole proof.
"""

import random
from itertools import pairwise

from helpers.errors import StudyError
from helpers.settings import Task
from helpers.tasks.problem import Problem

ANIMALS = ["bat", "bear", "bee", "bird", "bull", "camel", "cat", "cow", "crab", "crow"]
ANIMALS += [
    "deer",
    "dog",
    "duck",
    "fish",
    "fox",
    "frog",
    "goat",
    "hawk",
    "hen",
    "horse",
]
ANIMALS += ["lamb", "lion", "mouse", "pig", "rabbit", "rat", "seal", "shark", "sheep"]
ANIMALS += ["snake", "spider", "tiger", "turtle", "whale", "wolf", "worm"]
NAMES = ["Alex", "Max", "Rex", "Sally", "Sam", "Tom", "Ben", "Kim"]
TRAITS = ("shy", "not shy")
MAX_DEPTH = len(ANIMALS) // 2 - 1


def _problem(task: Task, index: int) -> Problem:
    id = f"animals-{task.form}-{task.seed}-{index}"
    rng = random.Random(id)
    depth = index % task.depth + 1
    holds = TRAITS[index // task.depth % 2]
    opposite = TRAITS[1 - TRAITS.index(holds)]
    name = rng.choice(NAMES)

    # A matched problem has chains of one length, and its depth is where the fact joins.
    length = task.depth + 1 if task.form == "matched" else depth
    kinds = rng.sample(ANIMALS, 2 * length)
    chain = kinds[:length]
    rules = []
    for own, trait in (chain, holds), (kinds[length:], opposite):
        rules += [f"Every {a} is a {b}." for a, b in pairwise(own)]
        rules.append(f"Every {own[-1]} is {trait}.")
    steps = [f"{name} is a {kind}." for kind in chain[-depth:]]
    context = " ".join([*rng.sample(rules, len(rules)), steps[0]])
    return Problem(
        id=id,
        group=id,
        prompt=f"{context} Is {name} shy or not shy?",
        answer=holds,
        depth=depth,
        nodes=[*steps, f"{name} is {holds}."],
        edges=list(pairwise(range(depth + 1))),
        context=context,
        structure="gold",
    )


def generate(task: Task, count: int) -> list[Problem]:
    """Problems that cycle through depths 1 to `task.depth`, and both answers."""
    if task.form not in ("plain", "matched"):
        raise StudyError(f"animals has the forms plain and matched, not {task.form}.")
    if task.depth > MAX_DEPTH:
        raise StudyError(f"animals go to depth {MAX_DEPTH}, not {task.depth}.")
    return [_problem(task, index) for index in range(count)]
