"""Reads or generates a task's problems, and picks those that a study uses."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from helpers.errors import StudyError, unknown
from helpers.settings import Task
from helpers.tasks import (
    animals,
    chains,
    custom,
    entailmentbank,
    folio,
    pfolio,
    prontoqa,
    proofwriter,
    solutions,
    strategyqa,
    syllogisms,
    trees,
)
from helpers.tasks.problem import Problem, Reading, Unusable, node_depths
from helpers.tasks.records import Located, hub_records, records
from helpers.tasks.sources import files

GENERATORS = {
    "animals": animals.generate,
    "chains": chains.generate,
    "syllogisms": syllogisms.generate,
    "trees": trees.generate,
}


@dataclass(frozen=True)
class Reader:
    """One dataset's layouts.

    Attributes:
        read: Turns a record, and an id to fall back on, into problems.
        fields: What a record must hold, in each layout that is read.
        records: Turns a file into records, if its rows are not simply the records.
    """

    read: Callable[[dict, str], Iterator[Problem | Unusable]]
    fields: list[str]
    records: Callable[[Path], Iterator[Located]] | None = None


LETTERED = "context question options answer"  # Logic-LM's layout
READERS = {
    "prontoqa": Reader(prontoqa.read, ["test_example", LETTERED]),
    "proofwriter": Reader(
        proofwriter.read,
        ["id theory triples questions", "id theory question answer QDep", LETTERED],
    ),
    "folio": Reader(folio.read, ["premises premises-FOL conclusion label", LETTERED]),
    "pfolio": Reader(pfolio.read, ["story label steps"], pfolio.records),
    "gsm8k": Reader(solutions.read_gsm8k, ["question answer"]),
    "math": Reader(
        solutions.read_math, ["problem solution", "question solution", "problem answer"]
    ),
    "strategyqa": Reader(strategyqa.read, ["qid question answer facts decomposition"]),
    "entailmentbank": Reader(
        entailmentbank.read, ["id question answer hypothesis proof meta"]
    ),
    "custom": Reader(custom.read, ["prompt"]),
}
MALFORMED = (
    LookupError,
    TypeError,
    AttributeError,
    ValueError,
    RuntimeError,
    ArithmeticError,
)


def _other_layout(name: str, where: str, record: object) -> StudyError:
    """The error for a record that a reader cannot make sense of."""
    layouts = [fields.split() for fields in READERS[name].fields]
    expected = "; or ".join(", ".join(fields) for fields in layouts)
    if not isinstance(record, dict):
        found = "it has no fields"
    elif any(record.keys() >= set(fields) for fields in layouts):
        found = "a value is blank or not in that dataset's form"
    else:
        found = f"it has {', '.join(map(str, islice(record, 12)))}"
    advice = " For another layout, convert it to the `custom` task's."
    return StudyError(
        f"{where}, is not a {name} record. Expected the fields {expected}, and "
        f"{found}.{'' if name == 'custom' else advice}"
    )


def _origins(
    task: Task, datasets: Path
) -> Iterator[tuple[str, str, Iterator[Located]]]:
    """For each file or hub split: a portable name, where it is, and its records."""
    if task.hub and not task.path:
        yield task.split, task.hub, hub_records(task.hub, task.subset, task.split)
        return
    reader = READERS[task.reader]
    columns = " ".join(reader.fields).lower().split()
    for name, path in files(task, datasets).items():
        found = reader.records(path) if reader.records else records(path, columns)
        yield name, str(path), found


def _read(
    task: Task, name: str, origin: str, found: Iterator[Located]
) -> Iterator[Problem | Unusable | StudyError]:
    """Each problem of a file, or the reason or the fault for which there is none."""
    for number, (place, record) in enumerate(islice(found, task.records), 1):
        try:
            yield from READERS[task.reader].read(record, f"{name}/{number}")
        except Unusable as reason:
            yield reason
        except StudyError as error:
            yield StudyError(f"{origin}, {place}: {error}.")
        except MALFORMED:
            yield _other_layout(task.reader, f"{origin}, {place}", record)


def load(task: Task, datasets: Path, count: int) -> Reading:
    """Every problem in a task's files, or `count` from its generator."""
    if task.reader in GENERATORS:
        if task.path or task.hub:
            raise StudyError(f"{task.reader} are generated, and take no file.")
        return Reading(GENERATORS[task.reader](task, count))
    if task.reader not in READERS:
        raise unknown("reader", task.reader, [*GENERATORS, *READERS])
    reading = Reading()
    origins = []
    first_seen_in: dict[str, str] = {}
    for name, origin, found in _origins(task, datasets):
        origins.append(origin)
        for item in _read(task, name, origin, found):
            if isinstance(item, StudyError):
                if task.reader == "custom":  # its owner can mend it
                    raise item
                reading.first_fault = reading.first_fault or str(item)
                item = Unusable("the record is malformed")
            if isinstance(item, Unusable):
                reading.skipped[str(item)] += 1
                continue
            if item.id in first_seen_in and task.reader == "custom":
                raise StudyError(f"{origin} has a duplicate id: {item.id!r}.")
            # Public datasets reuse ids, across their files and within one.
            if first_seen_in.get(item.id, origin) != origin:
                item = replace(item, id=f"{name}/{item.id}")
            if item.id in first_seen_in:
                item = replace(item, id=f"{item.id}/{len(reading.problems) + 1}")
            first_seen_in[item.id] = origin
            reading.problems.append(item)
    if not reading.problems and reading.first_fault:
        raise StudyError(reading.first_fault)
    if not reading.problems:
        reasons = "".join(f"; {n} where {why}" for why, n in reading.skipped.items())
        raise StudyError(f"{', '.join(origins)} gives no usable problem{reasons}.")
    return reading


def _spread(problems: list[Problem], count: int, seed: int) -> list[Problem]:
    """A seeded sample, even over depths, that reuses a group as late as it can."""
    shuffled = random.Random(seed).sample(problems, len(problems))
    queues: dict[int | None, list[Problem]] = {}
    for problem in shuffled:
        queues.setdefault(problem.depth, []).append(problem)
    picked: list[Problem] = []
    uses: Counter[str] = Counter()
    while len(picked) < min(count, len(problems)):
        for queue in filter(None, queues.values()):
            ahead = range(max(0, len(queue) - 200), len(queue))
            place = ahead[0]
            if uses[queue[place].group]:
                place = min(ahead, key=lambda k: uses[queue[k].group])
            picked.append(queue.pop(place))
            uses[picked[-1].group] += 1
    return picked[:count]


def with_depth(problems: list[Problem], count: int, seed: int) -> list[Problem]:
    """The problems for traces and the depth probe."""
    known = [problem for problem in problems if problem.depth is not None]
    return _spread(known, count, seed)


def _conclusion_last(problem: Problem) -> Problem:
    depths = node_depths(len(problem.nodes), problem.edges)
    last = len(depths) - 1
    if problem.structure != "gold" or depths[last] == max(depths):
        return problem
    deepest = depths.index(max(depths))
    swap = {deepest: last, last: deepest}
    return replace(
        problem,
        nodes=[problem.nodes[swap.get(k, k)] for k in range(last + 1)],
        edges=[(swap.get(a, a), swap.get(b, b)) for a, b in problem.edges],
    )


def with_graphs(problems: list[Problem], count: int, seed: int) -> list[Problem]:
    """The problems for the graph probe: distinct graphs with two edges or more."""
    distinct = {
        (problem.context, *problem.nodes): problem
        for problem in reversed(problems)
        if len(problem.edges) >= 2
    }
    picked = _spread(list(distinct.values()), count, seed)
    return [_conclusion_last(problem) for problem in picked]
