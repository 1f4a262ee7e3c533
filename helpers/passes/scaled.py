"""The last block's states of a model whose residual stream is scaled by a constant.

Every block reads the stream through a norm. So if all that writes to the stream is
multiplied by k, and each of those norms' epsilon by k^2, the model's outputs stay the
same. With k a power of 2 they stay the same to the bit.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.models.arithmetic import in_float32
from helpers.models.extraction import Text, read
from helpers.models.hooks import Network, Part, Site, blocks, hooked, module
from helpers.models.model import Model
from helpers.models.text import plain_ids
from helpers.passes.base import Batch, Job, Pass
from helpers.passes.lens import logits
from helpers.store import Shard

if TYPE_CHECKING:
    from helpers.models.loading import LoadedModel

SCALES = (1 / 32, 1.0, 32.0)
WRITERS: tuple[Part, ...] = ("attention", "mlp")
LAST = Site("residual")


@contextmanager
def scaled_stream(network: Network, scale: float) -> Iterator[None]:
    """Multiply the embeddings, and what each attention and MLP writes, by `scale`."""
    layers = range(len(blocks(network)))
    sites = [Site(part, layer) for layer in layers for part in WRITERS]
    writers = {module(network, site) for site in sites}
    parts = [part for block in blocks(network) for part in block.children()]
    with ExitStack() as stack:
        for part in {*parts, module(network, Site("norm"))} - writers:
            for name in {"eps", "variance_epsilon"} & vars(part).keys():
                epsilon = getattr(part, name) * scale**2
                stack.enter_context(patch.object(part, name, epsilon))
        sites.append(Site("input", 0))
        stack.enter_context(hooked(network, sites, lambda _, states: states * scale))
        if network.dtype == torch.float16:  # whose range is too small
            stack.enter_context(in_float32(network))
        yield


def _mean_and_last(_site: Site, _index: int, x: Tensor) -> Tensor:
    return torch.stack([x.mean(0), x[-1]])


class Scaled(Pass):
    """Stores each prompt's mean state at each scale, and how far its logits moved.

    The arrays are named `mean/<scale>`. `logit_change_<scale>` is the largest change in
    a logit at the last token, which is large for a family with no norm before a block.
    """

    forward_passes = len(SCALES)

    def key(self, model: Model, job: Job) -> dict[str, Any]:
        return {"scales": list(SCALES)}

    def arrays(self, model: Model, job: Job) -> int:
        return len(SCALES)

    @torch.no_grad()
    def make(self, subject: "LoadedModel", spec: dict[str, Any], batch: Batch) -> Shard:
        every = [
            Text(p.id, plain_ids(subject.tokenizer, p.prompt)) for p in batch.problems
        ]
        rows = pd.DataFrame({"id": [text.name for text in every]})
        rows["prompt_tokens"] = [len(text.ids) for text in every]
        rows["kept"] = rows.prompt_tokens <= subject.context
        texts = [text for text in every if len(text.ids) <= subject.context]
        arrays = {}
        outputs = {}
        for scale in spec["scales"] if texts else []:
            with scaled_stream(subject.network, scale):
                states = np.array(read(subject, texts, [LAST], _mean_and_last)[LAST])
                outputs[scale] = logits(subject.network, torch.from_numpy(states[:, 1]))
            arrays[f"mean/{scale:g}"] = states[:, 0]
        for scale, found in outputs.items():
            change = (found - outputs[1]).abs().amax(1)
            rows.loc[rows.kept, f"logit_change_{scale:g}"] = change.cpu().numpy()
        tokens = len(spec["scales"]) * sum(len(text.ids) for text in texts)
        return Shard({"rows": rows}, arrays, {"tokens": tokens})


PASS = Scaled()
