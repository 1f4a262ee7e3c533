"""Reads hidden states in right-padded batches, reducing them on the device.

Padding on the right needs no mask: no real token attends to it, and positions are
those of the text alone.
"""

import gc
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from helpers.errors import StudyError
from helpers.models.hooks import Network, Site, device_of, hooked
from helpers.models.replies import NO_TRACE

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

MAX_PADDING = 0.1  # of a row; past this, a shorter text starts a new batch
Reducer = Callable[[Site, int, Tensor], Tensor]


@dataclass(frozen=True)
class Text:
    """Token ids to read.

    Attributes:
        name: For error messages.
        ids: The tokens.
        branches: For each token, 0 in the shared context, or k in the k-th of several
            continuations that each see only the context and themselves.
    """

    name: str
    ids: Sequence[int]
    branches: Sequence[int] | None = None

    @classmethod
    def branched(cls, name: str, context: list[int], ends: list[list[int]]) -> "Text":
        """A context with several independent continuations."""
        parts = [context, *ends]
        branches = [k for k, part in enumerate(parts) for _ in part]
        return cls(name, [token for part in parts for token in part], branches)


def replayed(traces: pd.DataFrame) -> list[Text]:
    """The stored ids of each trace whose prompt fitted the context."""
    return [
        Text(row["id"], [*row["prompt_ids"], *row["trace_ids"]])
        for row in traces[~traces.stop.isin(NO_TRACE)].to_dict("records")
    ]


def padded(rows: Iterable[Sequence[int]], value: int = 0) -> Tensor:
    """Rows of integers (rows, longest)."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=value)


def batches(
    lengths: list[int], tokens: int, rows: int | None = None
) -> list[list[int]]:
    """Indices in batches of similar length, longest first, within a token budget."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda k: -lengths[k]):
        if groups:
            longest, count = lengths[groups[-1][0]], len(groups[-1]) + 1
            close = longest - lengths[index] <= max(8, MAX_PADDING * longest)
            if close and count * longest <= tokens and count <= (rows or count):
                groups[-1].append(index)
                continue
        groups.append([index])
    return groups


def release_memory() -> None:
    """Free what failed or finished work still holds."""
    gc.collect()
    torch.cuda.empty_cache()


def out_of_memory(job: Callable[[], None]) -> bool:
    """Run `job`, and say whether it failed for want of memory."""
    try:
        job()
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate" in str(error):
            return True
        raise
    return False


def _branch_masks(network: Network, sees: Tensor, positions: Tensor) -> Any:
    """Turn what each token sees (rows, tokens, tokens) into what the network takes."""

    def as_mask(allowed: Tensor) -> Tensor:
        if network.config._attn_implementation == "sdpa":
            return allowed[:, None]
        blocked = torch.finfo(network.dtype).min  # eager attention adds its mask
        return (~allowed[:, None]).to(network.dtype) * blocked

    window = getattr(network.config, "sliding_window", None)
    if not window:
        return as_mask(sees)
    recent = positions[:, :, None] - positions[:, None] < window
    if getattr(network.config, "layer_types", None) is None:
        return as_mask(sees & recent)
    return {
        "full_attention": as_mask(sees),
        "sliding_attention": as_mask(sees & recent),
    }


def _inputs(network: Network, texts: list[Text]) -> dict[str, Any]:
    inputs = {"input_ids": padded(text.ids for text in texts).to(device_of(network))}
    if texts[0].branches is None:
        return inputs
    branch = padded((text.branches or () for text in texts), -1).to(device_of(network))
    key = branch[:, None]
    query = branch[:, :, None]
    sees = ((key == 0) | (key == query)).tril()
    # A token's position is the number of tokens that it sees before itself.
    positions = torch.where(branch >= 0, sees.sum(2) - 1, 0)
    inputs["position_ids"] = positions
    inputs["attention_mask"] = _branch_masks(network, sees, positions)
    return inputs


def _require_finite(
    value: np.ndarray, site: Site, text: Text, subject: "LoadedModel"
) -> None:
    if not np.isfinite(value).all():
        where = "the final norm" if site.part == "norm" else f"layer {site.layer}"
        raise StudyError(
            f"Non-finite states at {where} for {text.name!r} at {subject.precision}. "
            "Nothing of this shard was saved."
        )


@torch.no_grad()
def read(
    subject: "LoadedModel",
    texts: list[Text],
    sites: list[Site],
    reduce: Reducer,
    rows: int | None = None,
) -> dict[Site, list[np.ndarray]]:
    """One pass over the texts, with no logits. Out of memory halves the batch.

    Args:
        subject: The model.
        texts: What to read. Either all have branches or none does.
        sites: Where to read.
        reduce: Takes a site, a text's index and its float32 states (tokens, hidden),
            and returns what to keep. After running out of memory it may see a text
            twice.
        rows: The most texts in a batch.

    Returns:
        For each site, what was kept of each text.
    """
    for text in texts:
        subject.require_embeddings(text.ids, repr(text.name))
    network = subject.network
    kept: dict[Site, dict[int, np.ndarray]] = {site: {} for site in sites}

    def forward(batch: list[int]) -> None:
        found: dict[Site, tuple[Tensor, list[tuple[int, ...]]]] = {}

        def visit(site: Site, states: Tensor) -> None:
            own = (states[row, : lengths[k]].float() for row, k in enumerate(batch))
            values = [reduce(site, k, x) for k, x in zip(batch, own, strict=True)]
            joined = torch.cat([value.flatten() for value in values])
            found[site] = joined, [tuple(value.shape) for value in values]

        with hooked(network, sites, visit):
            inputs = _inputs(network, [texts[index] for index in batch])
            network.base_model(**inputs, use_cache=False)
        # Gathered after the pass: the device is not made to wait, and nothing that
        # lasts is allocated among the activations, where it would pin their memory.
        for site, (joined, shapes) in found.items():
            ends = np.cumsum([math.prod(shape) for shape in shapes])
            parts = np.split(joined.cpu().numpy().copy(), ends[:-1])
            for index, part, shape in zip(batch, parts, shapes, strict=True):
                kept[site][index] = part.reshape(shape)
                _require_finite(kept[site][index], site, texts[index], subject)

    lengths = [len(text.ids) for text in texts]
    todo = deque(batches(lengths, subject.batch_tokens, subject.batch_rows or rows))
    while todo:
        if out_of_memory(partial(forward, batch := todo.popleft())):
            release_memory()
            if len(batch) == 1:
                raise StudyError(
                    f"Out of memory on {texts[batch[0]].name!r} alone, which has "
                    f"{lengths[batch[0]]} tokens."
                )
            subject.batch_tokens = len(batch) * lengths[batch[0]] // 2
            left = [*batch, *(index for later in todo for index in later)]
            again = batches([lengths[k] for k in left], subject.batch_tokens, rows)
            todo = deque([left[k] for k in group] for group in again)
    return {site: [kept[site][k] for k in range(len(texts))] for site in sites}
