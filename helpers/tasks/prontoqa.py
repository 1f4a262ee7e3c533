"""PrOntoQA, as its generator writes it and in the Logic-LM layout."""

import re
from collections.abc import Iterator
from itertools import pairwise

from helpers.files import digest
from helpers.tasks.problem import Problem, longest_path

GRAMMAR = {"is", "a", "an", "and", "or", "not", "assume", "this", "contradicts", "with"}
CONTRADICTION = "This contradicts"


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


def _literals(statement: str, name: str) -> list[str]:
    """The classes that a statement gives or denies, such as `glim` and `not quib`."""
    found = re.findall(r"(not )?(?:an? )?(\w+)", statement.lower())
    return [denied + word for denied, word in found if word not in {*GRAMMAR, name}]


class _Proof:
    """The graph of a proof whose steps name no premises, built step by step.

    Attributes:
        known: The latest node that states each literal, among those still in force.
        assumptions: Each open assumption's node, with what was known before it.
        guesses: How many edges rest on `known`, and not on the order of the steps.
    """

    def __init__(self, name: str, context: str) -> None:
        self.name = name.lower()
        self.given = set(re.split(r"(?<=\.)\s+", context))
        self.nodes: list[str] = []
        self.edges: list[tuple[int, int]] = []
        self.known: dict[str, int] = {}
        self.assumptions: list[tuple[int, dict[str, int]]] = []
        self.guesses = 0

    def _stating(self, literals: list[str]) -> set[int]:
        found = {self.known[literal] for literal in literals if literal in self.known}
        self.guesses += len(found)
        return found

    def _cases(self, disjunction: str) -> set[int]:
        """Close one assumption for each case, and return the last node of each."""
        premises = set()
        end = len(self.nodes)
        for _ in _literals(disjunction, self.name)[: len(self.assumptions)]:
            premises.add(end - 1)
            end, self.known = self.assumptions.pop()
        stated = [k for k in range(end) if self.nodes[k] == f"{disjunction}."]
        return premises | set(stated[-1:])

    def _premises(self, step: str, after_rule: bool) -> set[int]:
        previous = len(self.nodes) - 1
        literals = _literals(step, self.name)
        if step.startswith("Assume"):
            self.assumptions.append((len(self.nodes), dict(self.known)))
            return set()
        if step.startswith(CONTRADICTION):
            return {previous} | self._stating(literals)
        if self.assumptions and self.nodes[-1].startswith(CONTRADICTION):
            _, self.known = self.assumptions.pop()
            return {previous}
        if after_rule and self.nodes:
            return {previous}
        if step in self.given:
            return set()
        found = self._stating(literals)
        return {max(found)} if found and " or " in step else found

    def add(self, step: str, after_rule: bool) -> None:
        """Add a statement, with an edge from each node that it follows from."""
        statement = step
        if cases := re.fullmatch(r"Since (.*\bor\b.*?), (\w+ is .*)", step):
            premises = self._cases(cases[1])
            statement = cases[2]
        else:
            premises = self._premises(step, after_rule)
        node = len(self.nodes)
        self.edges += [(premise, node) for premise in premises]
        self.nodes.append(step)
        if " or " not in statement:  # a disjunction establishes none of its parts
            self.known.update(dict.fromkeys(_literals(statement, self.name), node))


def _composed(chain: list[str], context: str) -> tuple[list[str], list, int]:
    """The nodes, edges and number of guessed edges of a proof by any rules."""
    name = chain[0].removeprefix("Assume ").split()[0]
    proof = _Proof(name, context)
    after_rule = False
    for step in chain:
        is_rule = not re.search(rf"\b{re.escape(name)}\b", step)
        if not is_rule:
            proof.add(step, after_rule)
        after_rule = is_rule
    return proof.nodes, sorted(proof.edges), proof.guesses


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
