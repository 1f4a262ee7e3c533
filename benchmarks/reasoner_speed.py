"""Ten SmolLM3-3B traces in float32, against transformers' `generate` in one batch.

Run with `python benchmarks/reasoner_speed.py TOKENS`, which needs 16 GB. Both decode
greedily from the same prompts, with thinking on, up to that many tokens.
"""

import sys

from measure import timed

from helpers.config import load_config
from helpers.models.generation import generate
from helpers.models.loading import LoadedModel
from helpers.models.text import question_ids
from helpers.settings import Sampling
from helpers.tasks import chains

if __name__ == "__main__":
    limit = int(sys.argv[1])
    config = load_config(["study=reasoner"])
    model = config.models["smollm3_3b_thinking"]
    task = config.tasks["chains"]
    subject = LoadedModel(model.id, model.revision)
    prompts = {
        p.id: question_ids(
            subject.tokenizer, p.prompt, task.instruction, model.template
        )
        for p in chains.generate(task, 10)
    }
    network = subject.network

    ours, done = timed(
        lambda: generate(subject, prompts, Sampling(max_new_tokens=limit))
    )
    tokens = sum(len(request.tokens) for request in done)
    print(
        f"ours: {tokens} tokens in {ours:.0f} s, {tokens / ours:.1f} a second",
        flush=True,
    )

    for part in network.modules():
        vars(part).pop("forward", None)  # back to transformers' own matrix products
    inputs = subject.tokenizer.pad(
        {"input_ids": list(prompts.values())}, padding_side="left", return_tensors="pt"
    )
    options = {"max_new_tokens": limit, "do_sample": False, "use_cache": True}
    theirs, ids = timed(lambda: network.generate(**inputs, **options))
    new = ids[:, inputs["input_ids"].shape[1] :].tolist()
    same = [r.tokens == row[: len(r.tokens)] for r, row in zip(done, new, strict=True)]
    print(f"generate: {theirs:.0f} s; ours is {theirs / ours:.2f} times as fast")
    print(f"{sum(same)} of {len(same)} traces are the same, token for token")
