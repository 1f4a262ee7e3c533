"""The one problem type that every task gives."""

import json
from collections import Counter
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import networkx as nx

from helpers.errors import StudyError

MAX_NODES = 256
MAX_CHARACTERS = 1_000_000


class Unusable(Exception):
    """A well-formed record that gives no problem. The message is the reason."""


def node_depths(count: int, edges: list[tuple[int, int]]) -> list[int]:
    """The length of the longest path into each node."""
    premises: dict[int, list[int]] = {node: [] for node in range(count)}
    for premise, conclusion in edges:
        premises[conclusion].append(premise)
    depths = [0] * count
    for node in TopologicalSorter(premises).static_order():
        depths[node] = max((depths[p] + 1 for p in premises[node]), default=0)
    return depths


def longest_path(count: int, edges: list[tuple[int, int]]) -> int:
    """The depth of a proof, in edges."""
    return max(node_depths(count, edges), default=0)


@dataclass(frozen=True)
class Problem:
    """A question, with the graph of its proof where one is known.

    Attributes:
        id: Unique within the task.
        group: Problems that share a group never straddle a fold.
        prompt: The whole question.
        answer: The right answer, if there is one.
        depth: Steps of reasoning, if known.
        nodes: The statements of the proof.
        edges: Pairs of indices into `nodes`, premise first.
        context: The text that each node is read after.
        structure: `gold`, `approximate`, or `none` when there are no nodes.
        ambiguous: How many links were a guess between several readings.
    """

    id: str
    group: str
    prompt: str
    answer: str | None
    depth: int | None
    nodes: list[str] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)
    context: str = ""
    structure: str = "none"
    ambiguous: int = 0

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise StudyError(f"problem {self.id!r} {fault}")

    def _fault(self) -> str | None:
        count = len(self.nodes)
        if not self.prompt.strip():
            return "has an empty prompt"
        if count > MAX_NODES:
            return f"has {count} nodes, past the limit of {MAX_NODES}"
        if sum(map(len, [self.prompt, self.context, *self.nodes])) > MAX_CHARACTERS:
            return f"is past the limit of {MAX_CHARACTERS:,} characters"
        if not all(node.strip() for node in self.nodes):
            return "has an empty node"
        for edge in self.edges:
            if not all(0 <= end < count for end in edge):
                return f"has edge {list(edge)} out of range for {count} nodes"
        try:
            node_depths(count, self.edges)
        except CycleError as error:
            return f"has a cycle through nodes {error.args[1]}"
        return None

    def to_json(self) -> str:
        """One line of what `study problems` prints."""
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, line: str) -> "Problem":
        """The inverse of `to_json`."""
        fields = json.loads(line)
        return cls(**fields | {"edges": [tuple(edge) for edge in fields["edges"]]})


@dataclass
class Reading:
    """The problems of a task, and how many records were left out for each reason."""

    problems: list[Problem] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    first_fault: str = ""  # what is wrong with the first malformed record

    @property
    def without_depth(self) -> int:
        """How many problems the depth probe leaves out, if it can use any."""
        blank = sum(problem.depth is None for problem in self.problems)
        return blank if blank < len(self.problems) else 0

    def notes(self) -> list[str]:
        """One sentence for each reason that something was left out."""
        lines = [f"Left out {count}: {why}." for why, count in self.skipped.items()]
        if self.first_fault:
            lines.append(f"The first malformed record: {self.first_fault}")
        if blank := self.without_depth:
            lines.append(f"Left out of the depth probe {blank}: the depth is blank.")
        return lines


def wording(problem: Problem) -> str:
    """A prompt in a form that ignores case and spacing."""
    return " ".join(problem.prompt.casefold().split())


def groups_of(problems: list[Problem]) -> list[str]:
    """Each problem's group, after joining the groups that share a prompt.

    Prompts that differ only in case or spacing are the same prompt.
    """
    links = nx.Graph()
    for problem in problems:
        links.add_edge(("group", problem.group), ("prompt", wording(problem)))
    joined: dict[str, str] = {}
    for component in nx.connected_components(links):
        names = [name for kind, name in component if kind == "group"]
        joined |= dict.fromkeys(names, min(names))
    return [joined[problem.group] for problem in problems]
