"""Chains of rules in the wording of the workshop's public code."""

import random
from itertools import pairwise

from helpers.errors import StudyError
from helpers.settings import Task
from helpers.tasks.problem import Problem

# PrOntoQA's made-up kinds, as far as that code uses them.
STEMS = "wum yum zum dum rom im tum vum jom num bom lor ster grim flum"
KINDS = [f"{stem}pus" for stem in STEMS.split()]
NAMES = ["Alex", "Sam", "Max", "Pat", "Chris"]


def _problem(task: Task, index: int) -> Problem:
    rng = random.Random(f"syllogisms {task.seed} {index}")
    depth = index % task.depth + 1
    is_true = index // task.depth % 2 == 0
    unused, *chain = rng.sample(KINDS, depth + 2)
    name = rng.choice(NAMES)
    rules = [f"Every {kind} is a {wider}." for kind, wider in pairwise(chain)]
    if not is_true:  # one rule is negated, or points elsewhere
        broken = rng.randrange(depth)
        predicate = rng.choice([f"not a {chain[broken + 1]}", f"a {unused}"])
        rules[broken] = f"Every {chain[broken]} is {predicate}."
    statements = [*rules, f"{name} is a {chain[0]}."]
    rng.shuffle(statements)
    context = f"Facts: {' '.join(statements)}"
    id = f"syllogism-{task.seed}-{index}"
    return Problem(
        id=id,
        group=id,
        prompt=f"{context}\n\nQuestion: Is {name} a {chain[-1]}?",
        answer="Yes" if is_true else "No",
        depth=depth,
        context=context,
    )


def generate(task: Task, count: int) -> list[Problem]:
    """Problems that cycle through depths 1 to `task.depth`, true and then false."""
    if task.depth > len(KINDS) - 2:
        raise StudyError(f"These go to depth {len(KINDS) - 2}, not {task.depth}.")
    return [_problem(task, index) for index in range(count)]
