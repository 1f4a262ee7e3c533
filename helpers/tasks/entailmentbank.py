"""EntailmentBank's trees, from the proof string and `meta.triples`."""

import re
from collections.abc import Iterator

from helpers.tasks.problem import Problem, Unusable, longest_path

STEP = re.compile(
    r"((?:(?:sent|int)\d+\s*&?\s*)+)->\s*(hypothesis|int\d+):?(.*?);\s*"
    r"(?=(?:sent|int)\d|$)"
)


def read(record: dict, place: str) -> Iterator[Problem]:
    """One tree. Ids can repeat in a file, so the record's id is only its group."""
    leaves = record["meta"]["triples"]
    texts = leaves | {"hypothesis": record["hypothesis"]}
    index, edges = dict[str, int](), []
    for used, name, text in STEP.findall(record["proof"]):
        premises = dict.fromkeys(re.findall(r"\w+", used))
        if name in index or name in premises or not premises.keys() <= texts.keys():
            raise Unusable("a step is repeated, or uses one that is not before it")
        texts.setdefault(name, text.strip())
        for key in *premises, name:
            index.setdefault(key, len(index))
        edges += [(index[premise], index[name]) for premise in premises]
    if "hypothesis" not in index:
        raise Unusable("the proof does not reach the hypothesis")
    context = " ".join(f"{text}." for text in leaves.values())
    yield Problem(
        id=place,
        group=record["id"],
        prompt=f"{context} {record['question']}",
        answer=record["answer"],
        depth=longest_path(len(index), edges),
        nodes=[f"{texts[key]}." for key in index],
        edges=edges,
        context=context,
        structure="gold",
    )
