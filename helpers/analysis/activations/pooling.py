"""Pools saved per-token states, a few rows at a time, straight from their file."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from helpers.errors import StudyError

CHUNK_VALUES = 2**19  # read at once, which stays in a processor's cache
POOLS = {
    "padded": "the mean with padding counted in, as the workshop's code takes it",
    "mean": "the mean over each problem's own tokens",
    "last": "the last token",
    "thinking": "the mean over marker words such as Wait and So",
}


@dataclass(frozen=True)
class TokenStates:
    """One batch of one layer.

    Attributes:
        values: The states (rows, tokens, hidden).
        mask: Which tokens are real (rows, tokens). Without it, zeros are padding.
    """

    values: Tensor
    mask: Tensor | None = None


def _weights(is_real: Tensor, markers: list[list[bool]] | None) -> Tensor:
    """What each token counts for in a sum, the last token and the markers' mean."""
    places = is_real.cumsum(1)
    is_last = is_real & (places == places[:, -1:])
    is_marker = torch.zeros_like(is_real)
    for row, own in enumerate(markers or []):
        real = is_real[row].nonzero()[:, 0]
        if len(own) not in (len(real), is_real.shape[1]):
            raise StudyError(
                f"A problem has {len(own)} saved tokens, and states for {len(real)}."
            )
        spots = real if len(own) == len(real) else slice(None)
        is_marker[row, spots] = torch.tensor(own, dtype=torch.bool)
    share = is_marker / is_marker.sum(1, keepdim=True).clamp(min=1)
    return torch.stack([is_real.float(), is_last.float(), share], 1)


def pooled(
    batches: list[TokenStates], markers: list[list[bool]] | None, title: str
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each of POOLS (rows, hidden), and each row's number of tokens (rows,)."""
    rows = sum(len(batch.values) for batch in batches)
    found = torch.empty(rows, 3, batches[0].values.shape[2])
    lengths = torch.empty(rows, dtype=torch.long)
    done = 0
    with tqdm(desc=title, total=rows, leave=False, delay=0.5) as bar:
        for batch in batches:
            height = max(1, CHUNK_VALUES // batch.values[0].numel())
            for start in range(0, len(batch.values), height):
                x = batch.values[start : start + height].float()
                if batch.mask is None:
                    is_real = x.norm(dim=2) != 0
                else:
                    is_real = batch.mask[start : start + height] != 0
                    x = x.masked_fill(~is_real[..., None], 0)
                own = slice(done, done + len(x))
                found[own] = _weights(is_real, markers and markers[own]) @ x
                lengths[own] = is_real.sum(1)
                done += len(x)
                bar.update(len(x))
    if len(empty := (lengths == 0).nonzero()):
        raise StudyError(f"Row {int(empty[0])} has no token: it is all padding.")
    sums, last, thinking = found.numpy().swapaxes(0, 1)
    widest = max(batch.values.shape[1] for batch in batches)
    means = sums / lengths[:, None].float().numpy()
    pools = {"padded": sums / widest, "mean": means, "last": last, "thinking": thinking}
    return pools, lengths.numpy()
