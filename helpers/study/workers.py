"""Runs each model's passes in a process of its own, on local cards or under Slurm."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from queue import SimpleQueue

import torch
from tqdm import tqdm

from helpers.environment import cores
from helpers.errors import StudyError
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import model_jobs
from helpers.passes.base import Pass
from helpers.settings import Config
from helpers.study.fetching import Fetcher
from helpers.study.passes import passes
from helpers.study.slurm import run_on_slurm


def _start_worker(cards: list[str], threads: int) -> None:
    """Take the given cards, and never outlive the parent, which would hold them."""
    if cards:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(cards)
    torch.set_num_threads(threads)  # it is imported by now, so no variable would do
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches it through the parent
    tqdm.set_lock(threading.RLock())  # its default lock leaks if the worker is killed

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def worker(cards: list[str], threads: int) -> ProcessPoolExecutor:
    """A fresh process that uses only these cards and so many threads."""
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, spawn, _start_worker, (cards, threads))


def _cards() -> list[str]:
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(k) for k in range(count)]


def share_out(
    wants: dict[str, int],
    cards: list[str],
    workers: int,
    job: Callable[[str, list[str]], str | None],
) -> dict[str, str | None]:
    """Run `job(name, cards)` for each name as soon as the cards it wants are free."""
    free, taking = SimpleQueue[str](), threading.Lock()
    for card in cards:
        free.put(card)

    def one(name: str) -> str | None:
        with taking:  # two jobs that each held half of what they need would never start
            mine = [free.get() for _ in range(min(wants[name], len(cards)))]
        try:
            return job(name, mine)
        finally:
            for card in mine:
                free.put(card)

    with ThreadPoolExecutor(workers) as pool:
        return dict(zip(wants, pool.map(one, wants), strict=True))


def _reads_weights(stored: ModelStore) -> bool:
    """Whether a model has work left that needs its checkpoint and no server."""
    model = stored.model
    jobs = model_jobs(model.config, model.name)
    own = [job for job in jobs if job.model_pass.server(model) is None]
    return any(map(stored.share_to_compute, own))


def _local(config: Config, models: list[ModelStore]) -> dict[str, str | None]:
    cards = _cards()
    default = len(cards) or (cores() if config.rehearse else 1)
    workers = config.machine.workers or default
    places = cards or [str(k) for k in range(workers)]
    # Models with one checkpoint follow one another, so that it can soon be dropped.
    ids = [stored.model.settings.id for stored in models]
    models = sorted(models, key=lambda stored: ids.index(stored.model.settings.id))
    fetched = [stored.model for stored in models if _reads_weights(stored)]
    is_last_use = Pass.stage in config.part.passes  # no later stage reads the weights
    fetcher = Fetcher(fetched, config.machine.drop_weights and is_last_use)

    def job(name: str, mine: list[str]) -> str | None:
        try:
            fetcher.before(name)
            with worker(mine if cards else [], max(1, cores() // workers)) as pool:
                line = places.index(mine[0])
                cause = pool.submit(passes, config.overrides, name, line).result()
        except BrokenProcessPool:
            cause = "its worker was killed, perhaps for want of memory."
        except StudyError as error:
            cause = str(error)
        fetcher.after(name, is_whole=cause is None)
        return cause

    wants = {s.model.name: s.model.settings.gpus if cards else 1 for s in models}
    return share_out(wants, places, workers, job)


def run_passes(config: Config, models: list[ModelStore]) -> dict[str, str]:
    """Make all that these models lack, and return the cause of each failure."""
    if config.machine.launcher == "slurm":
        causes = run_on_slurm(config, [stored.model.name for stored in models])
    else:
        causes = _local(config, models)
    return {name: cause for name, cause in causes.items() if cause}
