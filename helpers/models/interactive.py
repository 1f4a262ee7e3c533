"""Hidden states in one call, for use at a prompt or in a notebook."""

from collections.abc import Iterable, Mapping, Set
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd

from helpers.errors import StudyError, unknown
from helpers.models.extraction import Text, read
from helpers.models.hooks import Site
from helpers.models.loading import Subject
from helpers.models.pools import pool_plain_text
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


def hidden_states(
    model: str | PathLike,
    texts: Iterable[str],
    pool: Literal["last", "mean"] = "last",
    batch_size: int | None = None,
    *,
    precision: Precision = "float32",
) -> np.ndarray:
    """Each block's output, before the final norm, pooled over each text's tokens.

    Args:
        model: A hub id or a folder.
        texts: Read as they are, with no chat template.
        pool: The last token, or the mean of all.
        batch_size: The most texts in one pass. It does not change the result.
        precision: Of the weights.

    Returns:
        A float32 array (blocks, texts, hidden).
    """
    if pool not in ("last", "mean"):
        raise unknown("pool", pool, ("last", "mean"))
    texts = _checked_texts(texts)
    if batch_size is not None and batch_size < 1:
        raise StudyError(f"batch_size must be at least 1, not {batch_size}.")
    subject, inputs = Subject(str(model), precision=precision), []
    # A repeated text is read once, so that its rows are equal whatever the batch.
    first_use = {text: index for index, text in reversed(list(enumerate(texts)))}
    for text, index in first_use.items():
        start = subject.tokenizer.bos_token
        has_start = bool(start) and text.startswith(start)
        ids = subject.tokenizer.encode(text, add_special_tokens=not has_start)
        if not 0 < len(ids) <= subject.context:
            raise StudyError(
                f"Text {index} has {len(ids)} tokens, and {model} reads 1 to "
                f"{subject.context}."
            )
        inputs.append(Text(f"text {index}", ids))
    sites = [Site("residual", k) for k in range(subject.config.num_hidden_layers)]
    states = read(
        subject,
        inputs,
        sites,
        lambda _site, _index, x: pool_plain_text(pool, x),
        batch_size,
    )
    row_of = {text: row for row, text in enumerate(first_use)}
    return np.array([[states[site][row_of[text]] for text in texts] for site in sites])
