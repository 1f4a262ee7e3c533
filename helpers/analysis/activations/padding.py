"""Tells whether an array (rows, k, hidden) holds tokens, and which of them are real."""

import re
from typing import Any

from torch import Tensor

from helpers.analysis.activations.arrays import Piece, beside
from helpers.errors import StudyError

MOST_LAYERS = 130  # a longer axis is one of tokens
ANY_MASK = r"\w*mask\w*"
# Only under these names is a mask known to be 1 at every real token.
REAL_TOKENS = re.compile(r"(?i)(.*/)?(attention_?|attn_?)?masks?(_?batch)?[\d_]*")
IDS = r"\w*(ids|tokens)[\d_]*"


def _by_token(
    contents: dict[str, Any], piece: Piece, pattern: str
) -> dict[str, Tensor]:
    """The matching arrays beside a piece that have one value for each of its tokens."""
    return {
        name: value
        for name, value in beside(contents, piece, pattern).items()
        if isinstance(value, Tensor) and value.shape == piece.values.shape[:2]
    }


def _counts(contents: dict[str, Any], piece: Piece) -> list[int]:
    """The numbers of tokens that lengths, or lists of tokens, beside a piece give."""
    counts = []
    for saved in beside(contents, piece, "lengths|(str_)?tokens").values():
        rows = saved.tolist() if hasattr(saved, "tolist") else saved
        if isinstance(rows, list) and len(rows) == len(piece.values):
            counts += [len(row) if hasattr(row, "__len__") else row for row in rows]
    return counts


def _has_zeros(piece: Piece) -> bool:
    """Whether some row is padded with zeros, at either end."""
    return not piece.values[:, [0, -1]].any(2).all()


def has_tokens(contents: dict[str, Any], batches: list[Piece]) -> bool:
    """Whether the middle axis of these batches is one of tokens, and not of layers."""
    first = batches[0]
    sizes = {batch.values.shape[1] for batch in batches}
    return (
        len(sizes) > 1
        or max(sizes) > MOST_LAYERS
        or bool(_by_token(contents, first, f"{ANY_MASK}|{IDS}"))
        or max(_counts(contents, first), default=0) in sizes
        or _has_zeros(first)
    )


def _shows_padding(contents: dict[str, Any], piece: Piece) -> bool:
    """Whether a row has fewer tokens than places, or one id repeated at either end."""
    places = piece.values.shape[1]
    if min(_counts(contents, piece), default=places) < places:
        return True
    ids = _by_token(contents, piece, r"(input_ids|token_ids|ids|tokens)[\d_]*").values()
    repeats = [each.diff(dim=1) == 0 for each in ids if places > 1]
    return any(is_repeat[:, [0, -1]].any() for is_repeat in repeats)


def mask_of(contents: dict[str, Any], piece: Piece) -> Tensor | None:
    """The real tokens of a piece (rows, tokens), or None if all but its zeros are."""
    saved = _by_token(contents, piece, ANY_MASK)
    masks = [mask for name, mask in saved.items() if REAL_TOKENS.fullmatch(name)]
    if not all(mask.equal(masks[0]) for mask in masks):
        raise StudyError(f"Several masks could be that of {piece.name}. Keep one.")
    if masks:
        return masks[0]
    if (saved or _shows_padding(contents, piece)) and not _has_zeros(piece):
        raise StudyError(
            f"It is not clear which tokens of {piece.name or 'the array'} are padding. "
            "Save an `attention_mask` beside it, with 1 at each real token."
        )
    return None
