"""Memory of the model passes, and time to read a file, at ten times the size.

Run with `python benchmarks/growth.py`. The model is random and wide for its cost,
so that states held in memory would show.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import timed

from helpers.config import load_config
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import model_jobs
from helpers.jobs.runner import PassRunner
from helpers.models.model import Model
from helpers.models.tiny import make_checkpoint
from helpers.settings import Shape, Task
from helpers.tasks import chains
from helpers.tasks.load import load

SIZES = {"blocks": 4, "hidden": 1024, "heads": 1, "kv_heads": 1, "head_size": 16}
SHAPE = Shape(architecture="qwen2", mlp=16, vocab=1024, **SIZES)


def passes(folder: Path, count: int) -> tuple[float, float]:
    """Peak MB of the process, and MB stored, for the passes of notebook 5."""
    overrides = [
        f"root={folder / str(count)}",
        f"study.problems={count}",
        "study.max_new_tokens=4",
    ]
    overrides += [
        "study.skip=[0_workshop,1_scale,3_tasks]",
        f"model.id={folder / 'model'}",
    ]
    overrides += ["model.shape=null", "model.layers=null", "model.trained=false"]
    config = load_config(overrides)
    [name] = config.models
    maker = PassRunner(ModelStore(Model(config, name)))
    for job in model_jobs(config, name):
        maker.ensure(job)
    stored = sum(path.stat().st_size for path in config.store.rglob("*.safetensors"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, stored / 2**20


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        folder = Path(name)
        make_checkpoint(folder / "model", SHAPE)
        for count in 180, 1800:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                peak, stored = pool.submit(passes, folder, count).result()
            print(f"{count} problems: peak {peak:.0f} MB, {stored:.0f} MB of states")
        for count in 10_000, 100_000:
            problems, path = (
                chains.generate(Task(reader="chains"), count),
                folder / "a.jsonl",
            )
            path.write_text("\n".join(problem.to_json() for problem in problems))
            del problems
            seconds, _ = timed(
                partial(load, Task(reader="custom", path=path), folder, 1)
            )
            print(f"{count} records: read in {seconds:.2f} s")
