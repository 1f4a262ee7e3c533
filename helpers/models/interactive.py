"""Hidden states in one call, for use at a prompt or in a notebook."""

from collections.abc import Iterable, Mapping, Set
from numbers import Real
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd
from torch import Tensor

from helpers.errors import StudyError, unknown
from helpers.models.extraction import Text, read, release_memory
from helpers.models.hooks import Site
from helpers.models.loading import LoadedModel
from helpers.models.pools import pool_plain_text
from helpers.models.text import start_ids
from helpers.settings import Precision


def _checked_texts(texts: Iterable[str]) -> list[str]:
    # Iterating over these would give column names, keys, letters or any order.
    unfit = pd.DataFrame | Mapping | Set | str | bytes
    if isinstance(texts, unfit) or not isinstance(texts, Iterable):
        raise StudyError(
            f"texts is a {type(texts).__name__}, and must be a list of strings or one "
            "column of a table."
        )
    if not (listed := list(texts)):
        raise StudyError("texts is empty.")
    for index, text in enumerate(listed):
        if not isinstance(text, str) or not text:
            raise StudyError(f"Text {index} is missing or is no string: {text!r:.80}.")
    return listed


def _ids(subject: LoadedModel, text: str, index: int) -> list[int]:
    """Encode a text, with the start token once and with no end token added."""
    tokenizer = subject.tokenizer
    ids = tokenizer.encode(text, add_special_tokens=False)
    if not (tokenizer.bos_token and text.startswith(tokenizer.bos_token)):
        ids = start_ids(tokenizer) + ids
    if not 0 < len(ids) <= subject.context:
        raise StudyError(
            f"Text {index} has {len(ids)} tokens, and {subject.source} reads 1 to "
            f"{subject.context}."
        )
    return ids


def hidden_states(
    model: str | PathLike,
    texts: Iterable[str],
    pool: Literal["last", "mean"] | None = "last",
    batch_size: int | None = None,
    *,
    precision: Precision = "float32",
    memory_gb: float | None = None,
) -> np.ndarray | list[np.ndarray]:
    """Each block's output, before the final norm, pooled over each text's tokens.

    Args:
        model: A hub id or a folder.
        texts: Read as they are, with no chat template.
        pool: The last token, the mean of all, or None to keep every token.
        batch_size: The most texts in one pass. It does not change the result.
        precision: Of the weights.
        memory_gb: The most of the weights to hold in memory, by default what is free.
            The rest are read from disk as they are needed, with the same result.

    Returns:
        A float32 array (blocks, texts, hidden). With no pool, a list that has an array
        (blocks, tokens, hidden) for each text.
    """
    if pool not in ("last", "mean", None):
        raise unknown("pool", pool, ("last", "mean", "None"))
    texts = _checked_texts(texts)
    if batch_size is not None and batch_size < 1:
        raise StudyError(f"batch_size must be at least 1, not {batch_size}.")
    if memory_gb is not None and not (isinstance(memory_gb, Real) and memory_gb > 0):
        raise StudyError(f"memory_gb must be a positive number, not {memory_gb!r}.")
    subject = LoadedModel(str(model), precision=precision, memory_gb=memory_gb)

    # A repeated text is read once, so that its rows are equal whatever the batch.
    first_use = {text: index for index, text in reversed(list(enumerate(texts)))}
    inputs = [
        Text(f"text {index}", _ids(subject, text, index))
        for text, index in first_use.items()
    ]

    def reduce(_site: Site, _index: int, x: Tensor) -> Tensor:
        return pool_plain_text(pool, x) if pool else x

    sites = [Site("residual", k) for k in range(subject.config.num_hidden_layers)]
    states = read(subject, inputs, sites, reduce, batch_size)
    del subject
    release_memory()
    row_of = {text: row for row, text in enumerate(first_use)}
    rows = [row_of[text] for text in texts]
    if pool is None:
        return [np.array([states[site][row] for site in sites]) for row in rows]
    return np.array([[states[site][row] for row in rows] for site in sites])
