"""Finds which saved arrays are the states, and which numbers name their layers.

Arrays whose names differ only in their numbers are one family, such as `layer_#`. Its
numbers count layers, or batches of rows, and the number of rows tells which.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from helpers.errors import StudyError, unknown

# A minus sign counts, and the hyphen of `layer-3` does not.
NUMBER = re.compile(r"((?:(?<![A-Za-z0-9])-)?\d+)")
# These are saved beside states, and are read as states only if they are asked for.
EXTRAS = re.compile(
    r"(?i)mask|(?<![a-z])(attentions?|attn|ids|labels?|targets?|depths?|logits|scores|"
    r"(log_?)?probs|distances|lengths|positions|metadata)(?![a-z]|_out)"
)
LAYER = re.compile(r"(?i)(layer|block|activation)s?[\W_]*$")
NOT_LAYERS = re.compile(
    r"(?i)(seed|step|epoch|run|fold|head|checkpoint|model)s?[\W_]*$"
)


@dataclass(frozen=True)
class Piece:
    """One saved array, its name, and the numbers in that name."""

    name: str
    values: Tensor

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, NUMBER.findall(self.name)))

    @property
    def family(self) -> str:
        return NUMBER.sub("#", self.name)


def _is_tensors(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Tensor)


def _one_for_each_row(name: str, arrays: list[Tensor]) -> Tensor:
    """Stack an array for each row. Their tokens are padded with zeros."""
    arrays = [a[0] if a.ndim > 1 and len(a) == 1 else a for a in arrays]
    if len({array.shape for array in arrays}) == 1:
        if arrays[0].ndim > 1 and len(arrays[0]) == len(arrays):
            raise StudyError(f"{name or 'The list'} could be one of layers or of rows.")
        return torch.stack(arrays)
    by_token = [
        array.movedim(-2, 0) if array.ndim > 1 else array[None] for array in arrays
    ]
    if len({array.shape[1:] for array in by_token}) > 1:
        raise StudyError(f"The arrays of {name or 'the list'} differ in width.")
    return pad_sequence(by_token, batch_first=True).movedim(1, -2)


def _pieces(contents: dict[str, Any], rows: int) -> list[Piece]:
    """Every array of floats that has a width."""
    found = []
    for name, value in contents.items():
        is_listed = _is_tensors(value) and value[0].is_floating_point()
        if is_listed and len(value) == rows and not EXTRAS.search(name):
            found.append(Piece(name, _one_for_each_row(name, value)))
        elif is_listed:
            found += [Piece(f"{name}/{k}".lstrip("/"), v) for k, v in enumerate(value)]
        elif isinstance(value, Tensor) and value.is_floating_point():
            found.append(Piece(name, value))
    return [piece for piece in found if piece.values.ndim > 1]


def chosen_family(
    contents: dict[str, Any], rows: int, array: str | None
) -> list[Piece]:
    """The arrays that are asked for, or else the only ones that could be states."""
    families = defaultdict(list)
    for piece in sorted(_pieces(contents, rows), key=lambda piece: piece.numbers):
        families[piece.family].append(piece)
    # A family of one goes by its own name.
    named = {p[0].name if len(p) == 1 else family: p for family, p in families.items()}
    if array is not None:
        pieces = [piece for family in named.values() for piece in family]
        exact = [piece for piece in pieces if piece.name == array]
        within = [name for name in named if name.rstrip("#/_. ") == array]
        if array in named or len(within) == 1:
            return named.get(array) or named[within[0]]
        if not exact:
            raise unknown("array", array, named)
        return exact
    likely = [name for name in named if not EXTRAS.search(name)]
    if not named:
        raise StudyError(f"It holds no array of floats of shape ({rows}, hidden).")
    if len(likely) != 1:
        raise StudyError(
            f"It is not clear which array holds the states. Choose one with the option "
            f"`array`: {', '.join(likely or named)}."
        )
    return named[likely[0]]


def _label(piece: Piece, place: int) -> str:
    """What stands before one of the numbers in a name."""
    return NUMBER.split(piece.name)[2 * place]


def by_layer(pieces: list[Piece], rows: int) -> dict[int | None, list[Piece]]:
    """A family's batches, in order, under each layer's number, or under None."""
    first = pieces[0]
    places = range(len(first.numbers))
    varying = [k for k in places if len({piece.numbers[k] for piece in pieces}) > 1]
    readings: dict[int | None, dict] = {}
    for place in [None, *varying] if varying else []:
        groups = defaultdict(list)
        for piece in pieces:
            groups[None if place is None else piece.numbers[place]].append(piece)
        if all(sum(len(p.values) for p in own) == rows for own in groups.values()):
            readings[place] = groups
    if len(readings) > 1:
        readings = {
            k: r
            for k, r in readings.items()
            if k is not None and LAYER.search(_label(first, k))
        }
    if not varying:
        named = [k for k in places if LAYER.search(_label(first, k))]
        return {first.numbers[named[-1]] if named else None: pieces}
    if len(readings) != 1:
        sizes = sorted({len(piece.values) for piece in pieces})
        raise StudyError(
            f"The arrays {first.family} have {sizes} rows, and do not join in just "
            f"one way into the task's {rows}. Name them as in layer_3_batch_0, with "
            "every batch present and numbered in the order of its rows."
        )
    [(place, layers)] = readings.items()
    if place is not None and NOT_LAYERS.search(_label(first, place)):
        names = ", ".join(piece.name for piece in pieces)
        raise StudyError(f"These may not be layers. Choose one with `array`: {names}.")
    return dict(sorted(layers.items()))


def beside(contents: dict[str, Any], piece: Piece, pattern: str) -> list[Any]:
    """The values whose last name matches, in the nearest place around a piece."""
    place = piece.name
    while place:
        place = place.rpartition("/")[0]
        found = [
            value
            for name, value in contents.items()
            if name.startswith(f"{place}/".lstrip("/"))
            and re.fullmatch(pattern, name.rpartition("/")[2], re.IGNORECASE)
        ]
        if found:
            return found
    return []


def joined(contents: dict[str, Any], pattern: str) -> list | None:
    """One value for each row, from the one list or the batches whose name matches."""
    names = [n for n in contents if re.fullmatch(pattern, n.rpartition("/")[2], re.I)]
    names = [name for name in names if hasattr(contents[name], "__len__")]
    if len({NUMBER.sub("#", name) for name in names}) != 1:
        return None
    names.sort(key=lambda name: list(map(int, NUMBER.findall(name))))
    parts = [contents[name] for name in names]
    return [v for p in parts for v in (p.tolist() if hasattr(p, "tolist") else p)]
