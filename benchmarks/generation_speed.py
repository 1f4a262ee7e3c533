"""Continuous batching against transformers' `generate`, on long-tailed lengths.

Run with `python benchmarks/generation_speed.py`. All three use the same network,
with our choice of matrix kernels, so this measures the batching alone.
"""

from functools import partial

import numpy as np
from measure import MODEL, timed

from helpers.models.decoding import Decoder
from helpers.models.loading import LoadedModel
from helpers.models.sampling import Request
from helpers.models.text import plain_ids
from helpers.settings import Sampling, Task
from helpers.tasks import chains

# The plan runs 1,000 traces, 128 at once. These also fill the batch eight times.
COUNT, WIDTH, SINGLES = 256, 32, 8
# Reasoning traces have a long tail: a few run to the limit, at many times the median.
MEDIAN, SIGMA, LIMIT = 40, 0.9, 400
# Prompts shrink with the traces. The plan has 200 tokens to 1,500, and this is 8 to 60.
PROMPT = 8


def static(subject: LoadedModel, requests: list[Request], width: int) -> None:
    """Fixed batches, each running until its longest trace ends."""
    for start in range(0, len(requests), width):
        batch = requests[start : start + width]
        prompts = {"input_ids": [request.prompt for request in batch]}
        inputs = subject.tokenizer.pad(
            prompts, padding_side="left", return_tensors="pt"
        )
        longest = max(request.limit for request in batch)
        subject.network.generate(
            **inputs.to(subject.network.device),
            max_new_tokens=longest,
            min_new_tokens=longest,
            do_sample=False,
        )


if __name__ == "__main__":
    subject = LoadedModel(MODEL, batch_traces=WIDTH)
    subject.stop_ids = set()  # so that every trace runs to its set length
    lengths = np.random.default_rng(0).lognormal(np.log(MEDIAN), SIGMA, COUNT)
    lengths = lengths.clip(1, LIMIT)
    requests = [
        Request(plain_ids(subject.tokenizer, problem.prompt)[:PROMPT], int(length), 0)
        for problem, length in zip(
            chains.generate(Task(reader="chains"), COUNT), lengths, strict=True
        )
    ]
    static(subject, [Request([1, 2], 2, 0)], 1)  # loads and warms up
    print(f"{COUNT} traces of {lengths.min():.0f} to {lengths.max():.0f} tokens")
    seconds, _ = timed(lambda: Decoder(subject, Sampling()).run(requests))
    ours = sum(len(request.tokens) for request in requests) / seconds
    print(f"continuous batching: {ours:.0f} tokens/s")
    for name, some, width in (
        (f"generate, batches of {WIDTH}", requests, WIDTH),
        (f"generate, one at a time (first {SINGLES})", requests[:SINGLES], 1),
    ):
        seconds, _ = timed(partial(static, subject, some, width))
        rate = sum(request.limit for request in some) / seconds
        print(f"{name}: {rate:.1f} tokens/s; ours is {ours / rate:.1f} times as fast")
