"""Seeded chains of modus ponens in the style of PrOntoQA."""

import random
import re
from dataclasses import replace
from itertools import pairwise

from helpers.errors import StudyError
from helpers.settings import Task
from helpers.tasks.problem import Problem
from helpers.tasks.vocabulary import CLASSES, NAMES, PROPERTIES, traits

MAX_DEPTH = 30
EQUAL_LENGTH = ("matched", "branched")  # forms whose length does not follow depth


def _rule(rng: random.Random, subject: str, predicate: str) -> str:
    is_noun = predicate in CLASSES
    if (quantifier := rng.choice(["Every", "Each", ""])) == "":
        plural = f"{predicate}es" if is_noun else predicate
        return f"{subject.title()}es are {plural}."
    singular = f"a {predicate}" if is_noun else predicate
    return f"{quantifier} {subject} is {singular}."


def _chain(task: Task, index: int) -> Problem:
    rng = random.Random(f"{task.form} {task.seed} {index}")
    depth = index % task.depth + 1
    true = index // task.depth % 2 == 0
    holds, opposite, asked = traits(rng, true)
    name = rng.choice(NAMES)
    spare = rng.sample(CLASSES, 2 * task.depth + 3)
    # A matched problem always states one whole chain, and its depth is where the
    # fact joins it. One link is never used, so word counts cannot tell where.
    length = task.depth + 1 if task.form in EQUAL_LENGTH else depth
    chain = [spare.pop() for _ in range(length)]
    links = list(pairwise([*chain, holds]))
    used = chain[-depth:]
    facts = [f"{name} is a {used[0]}."]
    # A second chain ends in the opposite trait. Only if it is as long as the first
    # does the answer need the whole proof.
    if task.form != "plain":
        rival = [spare.pop() for _ in range(length if task.form == "branched" else 1)]
        links += pairwise([*rival, opposite])
    if task.form == "distractors":
        others = [word for word in PROPERTIES if word != holds.split()[-1]]
        links += [(kind, spare.pop()) for kind in used]
        links.append((aside := spare.pop(), rng.choice(others)))
        facts.insert(rng.randrange(2), f"{name} is a {aside}.")
    rules = [_rule(rng, *link) for link in rng.sample(links, len(links))]
    context = " ".join(rules + facts)
    id = f"{task.form}-{task.seed}-{index}"
    return Problem(
        id=id,
        group=id,
        prompt=f"{context} True or false: {name} is {asked}.",
        answer=str(true),
        depth=depth,
        nodes=[*(f"{name} is a {kind}." for kind in used), f"{name} is {holds}."],
        edges=list(pairwise(range(depth + 1))),
        context=context,
        structure="gold",
    )


def generate(task: Task, count: int) -> list[Problem]:
    """Problems that cycle through depths 1 to `task.depth`, true and then false."""
    if task.form == "irregular":
        raise StudyError("The form `irregular` is for trees, not chains.")
    if task.depth > MAX_DEPTH:
        raise StudyError(f"Chains go to depth {MAX_DEPTH}, not {task.depth}.")
    return [_chain(task, index) for index in range(count)]


def donor(problem: Problem) -> Problem:
    """A matched problem with one word changed: depth 1 and the other answer."""
    fact, word = problem.nodes[0], problem.nodes[-1].split()[-1]
    pattern = rf"(\w+pus)(?:es)? (?:is|are) ((?:not )?{word})"
    kind, trait = next(
        (kind.lower(), trait)
        for kind, trait in re.findall(pattern, problem.context)
        if not problem.nodes[-2].endswith(f" {kind.lower()}.")
    )
    name = fact.split()[0]
    swapped = f"{name} is a {kind}."
    return replace(
        problem,
        prompt=problem.prompt.replace(fact, swapped),
        context=problem.context.replace(fact, swapped),
        answer=str(problem.answer != "True"),
        depth=1,
        nodes=[swapped, f"{name} is {trait}"],
        edges=[(0, 1)],
    )
