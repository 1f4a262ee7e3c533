"""Runs each model's passes in a process of its own, on local cards or under Slurm."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from queue import SimpleQueue

import submitit
import torch
from tqdm import tqdm

from helpers.config import load_config
from helpers.errors import StudyError, one_line
from helpers.files import CannotWrite
from helpers.jobs.making import CannotLoad, Maker
from helpers.jobs.needs import model_jobs
from helpers.jobs.progress import reporting
from helpers.jobs.stored import Stored
from helpers.models.checkpoints import pin
from helpers.models.launcher import CannotServe
from helpers.passes.base import Job
from helpers.settings import Config
from helpers.study.costs import Planner
from helpers.study.stopping import ON_STOP

BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


def _advance(bar: tqdm, seconds: float, share: float) -> None:
    bar.update(seconds * share)


def _cause(error: Exception) -> str:
    ours = isinstance(error, StudyError | OSError)
    return str(error) if ours else f"{type(error).__name__}: {one_line(error)}"


def _jobs(planner: Planner, maker: Maker, line: int) -> Iterator[str]:
    """Make each job, and yield each failure. What cannot work after it is skipped."""
    name = maker.model.name
    costs = {job: planner.cost(name, job) for job in model_jobs(planner.config, name)}
    training = planner.finetuning(name).seconds
    total = training + sum(cost.seconds for cost in costs.values())
    failed: set[Job] = set()
    unloadable: set[str | None] = set()  # precisions, with None for the model's own
    title = f"{name} (planned: {tqdm.format_interval(total)})"
    # A little slack keeps rounding from carrying the bar past its end.
    with tqdm(
        None, title, total * 1.001, bar_format=BAR, position=line, smoothing=0
    ) as bar:
        if training:
            bar.set_postfix_str("fine-tuning")
            maker.progress.on_share = partial(_advance, bar, training)
            maker.train()
        for job, cost in costs.items():
            if (
                not cost.left
                or job.precision in unloadable
                or {job, job.traces} & failed
            ):
                continue
            bar.set_postfix_str(str(job))
            maker.progress.on_share = partial(_advance, bar, cost.seconds)
            try:
                maker.ensure(job)
            except CannotWrite:
                raise
            except Exception as error:  # whatever it is, the other jobs go on
                failed.add(job)
                if isinstance(error, CannotLoad):
                    unloadable.add(job.precision)
                if isinstance(error, CannotServe):
                    failed.update(each for each in costs if each.writes_traces)
                yield f"{job}: {_cause(error)}"


def passes(overrides: list[str], name: str, line: int = 0) -> str | None:
    """Make all that one model lacks. Returns the causes of what failed."""
    try:
        config = load_config(overrides)
        pin(config.store, config.models[name])
        planner = Planner(config)
        with reporting(config, name) as progress:
            maker = Maker(Stored(planner.model(name), planner.selections), progress)
            try:
                return " ".join(_jobs(planner, maker, line)) or None
            finally:
                maker.stop_server()
    except Exception as error:  # whatever it is, the other models go on
        return _cause(error)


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
    """Give a fresh process that uses only these cards and so many threads."""
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, spawn, _start_worker, (cards, threads))


def cores() -> int:
    """Those that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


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


def _local(config: Config, names: list[str]) -> dict[str, str | None]:
    cards = _cards()
    workers = (
        config.machine.workers or len(cards) or (cores() if config.rehearse else 1)
    )
    places = cards or [str(k) for k in range(workers)]

    def job(name: str, mine: list[str]) -> str | None:
        with worker(mine if cards else [], max(1, cores() // workers)) as pool:
            try:
                line = places.index(mine[0])
                return pool.submit(passes, config.overrides, name, line).result()
            except BrokenProcessPool:
                return "its worker was killed, perhaps for want of memory."

    wants = {name: config.models[name].gpus if cards else 1 for name in names}
    return share_out(wants, places, workers, job)


class _Resumed(submitit.helpers.Checkpointable):
    """Queued again on preemption or time-out. It goes on from the store."""

    def __call__(self, overrides: list[str], name: str) -> str | None:
        return passes(overrides, name)


def _slurm(config: Config, names: list[str]) -> dict[str, str | None]:
    jobs, causes = {}, dict[str, str | None]()
    for name in names:
        try:
            executor = submitit.AutoExecutor(config.runs / "slurm", "slurm")
            gpus = {"name": name, "gpus_per_node": config.models[name].gpus}
            executor.update_parameters(**gpus | config.machine.slurm)
            jobs[name] = executor.submit(_Resumed(), config.overrides, name)
            ON_STOP.append(partial(jobs[name].cancel, check=False))
        except (RuntimeError, NameError, AssertionError) as error:
            causes[name] = f"Slurm did not take the job: {one_line(error)}"
    for name, job in tqdm(jobs.items(), "Slurm jobs"):
        try:
            causes[name] = job.result()
        except RuntimeError:
            causes[name] = (
                f"Slurm job {job.job_id} did not finish. See {job.paths.stderr}."
            )
    return causes


def run_passes(config: Config, names: list[str]) -> dict[str, str]:
    """The model stages of these models. Returns the cause of each failure."""
    launch = _slurm if config.machine.launcher == "slurm" else _local
    return {name: cause for name, cause in launch(config, names).items() if cause}
