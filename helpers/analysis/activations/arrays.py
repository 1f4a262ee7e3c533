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
    r"(?i)masks?(?![a-z])|(?<![a-z])(attentions?|attn|ids|labels?|targets?|depths?|"
    r"logits|scores|(log_?)?probs|distances|lengths|positions|metadata)(?![a-z]|_out)"
)
LAYER = re.compile(r"(?i)(layer|block|activation)s?[\W_]*$")
LAYER_NUMBER = re.compile(r"(?i)(?:layer|block)s?[\W_]*(\d+)")
BATCH = re.compile(r"(?i)batch|chunk|shard|part")
MODEL_SIZE = re.compile(r"(?i)\d[bm](?![a-z])")
NOT_LAYERS = re.compile(
    r"(?i)(seed|step|epoch|run|fold|head|checkpoint|model)s?[\W_]*$"
)


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, NUMBER.findall(name)))


@dataclass(frozen=True)
class Piece:
    """One saved array, its name, and the numbers in that name."""

    name: str
    values: Tensor

    @property
    def numbers(self) -> tuple[int, ...]:
        return _numbers(self.name)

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
    shapes = {named[name][0].values.shape for name in likely}
    likely = [name for name in named if named[name][0].values.shape in shapes]
    if len(likely) != 1:
        raise StudyError(
            f"It is not clear which array holds the states. Choose one with the option "
            f"`array`: {', '.join(likely or named)}."
        )
    return named[likely[0]]


def _label(piece: Piece, place: int) -> str:
    """What stands before one of the numbers in a name."""
    return NUMBER.split(piece.name)[2 * place]


def _is_one_layer(batches: list[Piece], rows: int) -> bool:
    """Whether these have all the rows between them, and name no two layers."""
    layers = {tuple(LAYER_NUMBER.findall(batch.name)) for batch in batches}
    return len(layers) == 1 and sum(len(batch.values) for batch in batches) == rows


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
        if all(_is_one_layer(own, rows) for own in groups.values()):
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
    if place is None:
        return layers
    has_widths = len({piece.values.shape[-1] for piece in pieces}) > 1
    sizes_named = {tuple(MODEL_SIZE.findall(piece.name)) for piece in pieces}
    if has_widths or len(sizes_named) > 1 or NOT_LAYERS.search(_label(first, place)):
        names = ", ".join(piece.name for piece in pieces)
        raise StudyError(f"These may not be layers. Choose one with `array`: {names}.")
    return dict(sorted(layers.items()))


def beside(contents: dict[str, Any], piece: Piece, pattern: str) -> dict[str, Any]:
    """The values whose last name matches, in the nearest place around a piece.

    Of several that are numbered as batches are, only the piece's own is returned.
    """
    place = piece.name
    while place:
        place = place.rpartition("/")[0]
        found = {
            name: value
            for name, value in contents.items()
            if name.startswith(f"{place}/".lstrip("/"))
            and re.fullmatch(pattern, name.rpartition("/")[2], re.IGNORECASE)
        }
        own = {
            name: value
            for name, value in found.items()
            if _numbers(name) and _numbers(name)[-1:] == piece.numbers[-1:]
        }
        if found:
            return own or found
    return {}


def joined(contents: dict[str, Any], pattern: str) -> list | None:
    """One value for each row, from the one list or the batches whose name matches.

    Equal lists under bare numbers could be of layers or of batches, and give None.
    """
    names = [n for n in contents if re.fullmatch(pattern, n.rpartition("/")[2], re.I)]
    names = [name for name in names if getattr(contents[name], "ndim", 1)]
    names = [name for name in names if hasattr(contents[name], "__len__")]
    if len({NUMBER.sub("#", name) for name in names}) != 1:
        return None
    names.sort(key=_numbers)
    first_layer = LAYER_NUMBER.findall(names[0])
    saved = [contents[n] for n in names if LAYER_NUMBER.findall(n) == first_layer]
    parts = [part.tolist() if hasattr(part, "tolist") else part for part in saved]
    is_repeated = len(parts) > 1 and len(set(map(str, parts))) == 1
    if is_repeated and not BATCH.search(names[0]):
        return None
    return [value for part in parts for value in part]
