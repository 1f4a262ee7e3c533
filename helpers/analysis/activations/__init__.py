"""Reads activations that were saved elsewhere. It is sure of a layout, or it asks."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from helpers.analysis.activations.arrays import (
    Piece,
    by_layer,
    chosen_family,
    joined,
)
from helpers.analysis.activations.files import contents
from helpers.analysis.activations.padding import has_tokens, mask_of
from helpers.analysis.activations.pooling import POOLS, TokenStates, pooled
from helpers.errors import StudyError, unknown
from helpers.probes.arrays import as_array

WORD_START = " Ġ▁Ċ\n"  # how tokenizers write the space before a word


class Activations:
    """The states in a file or a folder, by layer. A layer is read when it is asked for.

    Args:
        path: The file or the folder.
        rows: How many problems or nodes there are, by default as many as its depths.
        array: The name of the states, if several arrays could be them.
        by_token: Take an array (rows, k, hidden) for tokens, and not for layers.
        markers: The words of the pool `thinking`.

    Attributes:
        array: The name of the states, with # for their numbers.
        depths: Those that were saved beside the states, if any were.
        layers: The name of each layer, from the first to the last.
        pools: Those that it can give, the default first. Pooled states have none.
    """

    def __init__(
        self,
        path: Path | str,
        rows: int | None = None,
        array: str | None = None,
        by_token: bool = False,
        markers: Sequence[str] = (),
    ) -> None:
        self.path = Path(path).expanduser()
        self._contents = contents(self.path)
        self.depths = joined(self._contents, "depths?")
        if rows is None and self.depths is None:
            raise StudyError(
                f"{path} has no depths beside its states, or has the same ones under "
                "numbers that could be layers or batches. Give a task file."
            )
        self.rows = rows or len(self.depths or ())
        self._tokens = joined(self._contents, "tokens|str_tokens")
        self._by_token = by_token
        try:
            pieces = chosen_family(self._contents, self.rows, array)
            self._layers = dict(self._split(by_layer(pieces, self.rows)))
        except StudyError as error:
            raise StudyError(f"{path}: {error}") from None
        self.array = pieces[0].family if pieces[1:] else pieces[0].name
        self.layers = list(self._layers)
        self._markers = self._marked(markers)
        self.pools = self._possible_pools()
        self._pooled = lru_cache(1)(self._pool_layer)

    def _split(
        self, numbered: dict[int | None, list[Piece]]
    ) -> Iterator[tuple[str, list[Piece]]]:
        """Each layer's batches, of shape (rows, hidden) or (rows, tokens, hidden)."""
        for number, pieces in numbered.items():
            if len({(p.values.ndim, p.values.shape[-1]) for p in pieces}) > 1:
                raise StudyError(f"The batches of {pieces[0].family} differ in shape.")
            axis = None if number is not None else self._layer_axis(pieces)
            if axis is None:
                if pieces[0].values.ndim > 3:
                    raise StudyError(f"{pieces[0].name} has too many axes for a layer.")
                yield "0" if number is None else str(number), pieces
                continue
            for k in range(pieces[0].values.shape[axis]):
                yield str(k), [Piece(p.name, p.values.select(axis, k)) for p in pieces]

    def _layer_axis(self, pieces: list[Piece]) -> int | None:
        """The axis along which an array without a layer's number holds its layers."""
        first = pieces[0]
        shape = (sum(len(piece.values) for piece in pieces), *first.values.shape[1:])
        rows = self.rows
        if shape[0] == rows and len(shape) == 2:
            return None
        is_one_axis = shape[0] == rows and len(shape) == 3
        if is_one_axis and (self._by_token or has_tokens(self._contents, pieces)):
            return None
        where = f"{first.name or 'The array'} has shape {shape}"
        if len(shape) in (3, 4) and shape[:2] == (rows, rows):
            raise StudyError(
                f"{where}, so either of its first two axes could be the layers. Save "
                "the layers under separate names."
            )
        if len(shape) in (3, 4) and rows in shape[:2]:
            return 0 if shape[1] == rows else 1
        raise StudyError(
            f"{where}, and the task has {rows} rows. Expected ({rows}, hidden), with "
            "any axis of layers beside the rows, and any axis of tokens after both."
        )

    def _marked(self, markers: Sequence[str]) -> list[list[bool]] | None:
        """Which of each row's saved tokens are marker words."""
        tokens = self._tokens or []
        is_words = all(
            isinstance(t, list) and t and isinstance(t[0], str) for t in tokens
        )
        if len(tokens) != self.rows or not is_words:
            return None
        words = {marker.lower() for marker in markers}
        return [[t.lstrip(WORD_START).lower() in words for t in row] for row in tokens]

    def _possible_pools(self) -> list[str]:
        first = self._layers[self.layers[-1]][0]
        if first.values.ndim == 2:
            return []
        has_mask = mask_of(self._contents, first) is not None
        pools = ["mean", "padded", "last"] if has_mask else ["padded", "mean", "last"]
        return pools if self._markers is None else [*pools, "thinking"]

    def layer(self, asked: object = None) -> str:
        """The name of the layer that is asked for, or else of the last."""
        if asked is None:
            if int(self.layers[0]) < 0 <= int(self.layers[-1]):
                raise StudyError(
                    f"{self.path} counts layers from both ends, so the last is not "
                    f"known. Choose one with `layer`: {', '.join(self.layers)}."
                )
            return self.layers[-1]
        for name, pieces in self._layers.items():
            if str(asked) in (name, pieces[0].name):
                return name
        if str(asked) == "-1":
            return self.layer()
        raise unknown("layer", asked, self.layers)

    def name_of(self, layer: str) -> str:
        """A layer's name as it was saved, if it has one of its own."""
        names = [pieces[0].name for pieces in self._layers.values()]
        name = self._layers[layer][0].name
        is_own = name and names.count(name) == 1 and not self._layers[layer][1:]
        return name.rpartition("/")[2] if is_own and name.endswith(layer) else layer

    def _pool_layer(self, layer: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
        batches = [
            TokenStates(piece.values, mask_of(self._contents, piece))
            for piece in self._layers[layer]
        ]
        return pooled(batches, self._markers, f"pooling layer {layer}")

    def states(self, layer: str, pool: str | None = None) -> np.ndarray:
        """One layer's states (rows, hidden), under a pool if they are per token."""
        if pool is not None and not self.pools:
            raise StudyError(f"The states of {self.path} are pooled already.")
        if pool is not None and pool not in self.pools:
            raise unknown("pool", pool, self.pools)
        if self.pools:
            return self._pooled(layer)[0][pool or self.pools[0]]
        batches = [as_array(piece.values, "states") for piece in self._layers[layer]]
        return np.concatenate(batches)

    def has(self, pool: str | None) -> np.ndarray:
        """Which rows have a state under a pool (rows,)."""
        if pool == "thinking" and self._markers:
            return np.array([any(row) for row in self._markers])
        return np.ones(self.rows, bool)

    def lengths(self, layer: str) -> np.ndarray | None:
        """Each row's number of tokens (rows,), if the file shows it.

        Rows that all fill their places may have been padded or cut, and show nothing.
        """
        if self.pools:
            counts = self._pooled(layer)[1]
        else:
            saved = joined(self._contents, "lengths")
            counts = np.array(saved or list(map(len, self._markers or [])))
        return counts if counts.shape == (self.rows,) and np.ptp(counts) else None


def read_activations(path: Path | str, rows: int) -> dict[str, np.ndarray]:
    """Every layer of a file by name, in order, each of shape (rows, hidden)."""
    saved = Activations(path, rows)
    saved.layer()  # which stops if their order is not known
    return {saved.name_of(layer): saved.states(layer) for layer in saved.layers}


__all__ = ["POOLS", "Activations", "read_activations"]
