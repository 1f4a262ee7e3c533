"""PrOntoQA, as its generator writes it and in the Logic-LM layout."""

import re
from collections.abc import Iterator
from itertools import pairwise

from helpers.files import digest
from helpers.tasks.problem import Problem, longest_path

GRAMMAR = {"is", "a", "an", "and", "or", "not", "assume", "this", "contradicts", "with"}


def lettered(record: dict, place: str) -> Problem:
    """A record in Logic-LM's layout, with no proof. Its context is its group."""
    options = dict(option.split(") ", 1) for option in record["options"])
    return Problem(
        id=record.get("id", place),
        group=digest(record["context"])[:16],
        prompt=f"{record['context']} {record['question']}",
        answer=options[record["answer"]].replace("Uncertain", "Unknown"),
        depth=None,
    )


def _composed(chain: list[str], context: str) -> tuple[list[str], list, int]:
    """Nodes, edges and guesses for a proof whose steps name no premises.

    A step after a rule follows from the step before that rule. Any other derived
    step follows from the latest steps that mention each of its classes.
    """
    name = chain[0].removeprefix("Assume ").split()[0]
    nodes: list[str] = []
    edges, latest, guesses, after_rule = set(), dict[str, int](), 0, False
    for step in chain:
        if not re.search(rf"\b{re.escape(name)}\b", step):
            after_rule = True
            continue
        words = set(re.findall(r"\w+", step.lower())) - GRAMMAR - {name.lower()}
        if after_rule and nodes:
            edges.add((len(nodes) - 1, len(nodes)))
        elif step not in context and not step.startswith("Assume"):
            found = {(latest[word], len(nodes)) for word in words if word in latest}
            edges |= found
            guesses += len(found)
        latest |= dict.fromkeys(words, len(nodes))
        nodes.append(step)
        after_rule = False
    return nodes, sorted(edges), guesses


def _problem(
    id: str, context: str, query: str, chain: list[str], answer: str | None
) -> Problem:
    chain = [step.strip() for step in chain]
    # Modus ponens alone: a fact, then a stated rule and its conclusion for each hop.
    name = chain[0].split()[0]
    gold = len(chain) % 2 == 1 and all(
        step.startswith(f"{name} ") if k % 2 == 0 else name not in step.split()
        for k, step in enumerate(chain)
    )
    if gold:
        nodes, guesses = chain[::2], 0
        edges = list(pairwise(range(len(nodes))))
    else:
        nodes, edges, guesses = _composed(chain, context)
    return Problem(
        id=id,
        group=digest(context)[:16],
        prompt=f"{context} {query}",
        answer=answer,
        depth=longest_path(len(nodes), edges),
        nodes=nodes,
        edges=edges,
        context=context,
        structure="gold" if gold else "approximate",
        ambiguous=guesses,
    )


def read(record: dict, place: str) -> Iterator[Problem]:
    """The test example of an entry and its in-context examples."""
    if "options" in record:
        problem = lettered(record, place)
        if chain := record.get("explanation"):
            texts = record["context"], record["question"]
            problem = _problem(problem.id, *texts, chain, problem.answer)
        yield problem
        return
    for key, example in ({"test_example": record["test_example"]} | record).items():
        parts = example["question"], example["query"], example["chain_of_thought"]
        yield _problem(f"{place}/{key}", *parts, example.get("answer"))
