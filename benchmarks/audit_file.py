"""Auditing a file of the workshop's layout and size, and the calls around a probe.

Run with `python benchmarks/audit_file.py FILE`, which writes 14 GB there: 8 layers of
1,000 problems by 120 tokens by 3,584 features, in float32.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
from measure import peak_private, timed
from probe_speed import problems

import helpers
from helpers.paper.pictures import coloured_tokens, plane_and_disc, scores_by_layer
from helpers.study.audit import SavedStates

ROWS, TOKENS, LAYERS = 1000, 120, 8


def write(path: Path) -> None:
    """Save per-token states, padded with zeros, whose length follows their depth."""
    states, depth = problems(ROWS)
    lengths = (20 + 20 * depth).astype(int)
    is_real = torch.arange(TOKENS) < torch.tensor(lengths)[:, None]
    layers = {
        k: (k + 1) * torch.tensor(states)[:, None] * is_real[..., None]
        for k in range(LAYERS)
    }
    tokens = [["Ġword"] * length for length in lengths]
    metadata = {"depths": depth.tolist()}
    torch.save({"activations": layers, "tokens": tokens, "metadata": metadata}, path)


def read_plainly(path: Path) -> None:
    """Read as many bytes as one layer has, from the end of the file."""
    size = path.stat().st_size // LAYERS
    buffer = bytearray(2**22)
    with path.open("rb", buffering=0) as file:
        file.seek(-size, 2)
        while file.readinto(buffer):
            pass


def forget(path: Path) -> None:
    """Drop a file from the page cache, so that the next read is from disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_calls(rows: int, hidden: int) -> None:
    """Print the seconds that each call on arrays takes."""
    states, depth = problems(rows)
    states = states[:, :hidden]
    probe = helpers.Probe("poincare")
    calls = {
        "fit": lambda: probe.fit(states, depth),
        "transform": lambda: probe.transform(states),
        "distances": lambda: probe.distances(states),
        "score": lambda: probe.score(states, depth),
        "coloured_tokens": lambda: coloured_tokens(probe, states, ["a"] * rows),
        "plane_and_disc": lambda: plane_and_disc(states, depth),
        "scores_by_layer, one layer": lambda: scores_by_layer(states[None], depth),
    }
    times = [f"{name} {timed(call)[0]:.2f} s" for name, call in calls.items()]
    print(f"{rows} x {hidden}: {', '.join(times)}")


if __name__ == "__main__":
    path = Path(sys.argv[1])
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write, path).result()
    print(f"The file has {path.stat().st_size / 1e9:.1f} GB.")
    for where in "disk", "the page cache":
        times = []
        saved = SavedStates(path)
        for job in partial(read_plainly, path), partial(saved.arguments, "padded"):
            if where == "disk":
                forget(path)
            times.append(timed(job)[0])
        print(f"From {where}: reading {times[0]:.2f} s, pooling {times[1]:.2f} s")
    seconds, megabytes, _ = peak_private(lambda: SavedStates(path).audit())
    print(f"The audit: {seconds:.0f} s, {megabytes / 1000:.2f} GB of private memory")
    time_calls(100, 576)
    time_calls(2000, 3584)
