"""Generates the traces that the archive lacks, and keeps each as it is written."""

import time
from collections.abc import Callable
from dataclasses import replace

from helpers import environment
from helpers.errors import StudyError
from helpers.models.generation import complete, request_for, trace_of
from helpers.models.loading import LoadedModel
from helpers.models.model import Model
from helpers.models.replies import Trace, health, trace_table
from helpers.models.sampling import Listener, Request
from helpers.models.text import question_ids
from helpers.passes.base import Work
from helpers.passes.traces.archive import Archive
from helpers.passes.traces.reuse import use_of
from helpers.progress import Progress, say
from helpers.settings import Sampling, Server

FIRST_LOOK = 20  # traces, after which their health is printed
REFUSED_SHARE = 0.05  # more than this points to the server, and not to the prompts


class Generation:
    """Gathers a trace for each of some problems of one task.

    Attributes:
        traces: Those that are finished, by the key of their problem.
        todo: The requests for the others, by the same keys.
    """

    def __init__(self, model: Model, subject: LoadedModel, work: Work) -> None:
        self.model = model
        self.subject = subject
        self.spec = work.entry.spec
        self.sampling = Sampling(**self.spec["sampling"])
        self.archive = Archive(work.entry)
        self.problems = {self.archive.key(p): p for p in work.problems_left()}
        self.traces: dict[str, Trace] = {}
        self.todo: dict[str, Request] = {}
        known = self.archive.traces(self.problems)
        for key in self.problems:
            if key in known:
                self._start_from(key, known[key])
            else:
                self._start_afresh(key)

    def _start_afresh(self, key: str) -> None:
        problem = self.problems[key]
        options = self.spec["instruction"], self.spec["template"]
        prompt = question_ids(self.subject.tokenizer, problem.prompt, *options)
        request = request_for(self.subject, problem.id, prompt, self.sampling)
        self._add(key, request, environment.hardware())

    def _start_from(self, key: str, known: Trace) -> None:
        if use_of(known.stop, len(known.trace_ids), self.archive.limit) == "reuse":
            self.traces[key] = known
            return
        # A request cuts its tokens to the limit, or goes on from their end.
        name = self.problems[key].id
        request = request_for(
            self.subject, name, known.prompt_ids, self.sampling, known.trace_ids
        )
        request.server = known.server
        self._add(key, request, known.hardware)

    def _add(self, key: str, request: Request, hardware: str) -> None:
        if request.stop:
            self.traces[key] = trace_of(self.subject, request, hardware)
        else:
            self.todo[key] = request

    def _say_health(self, heading: str, keys: list[str]) -> None:
        problems = [self.problems[key] for key in keys]
        table = trace_table(problems, [self.traces[key] for key in keys])
        figures = health(table, problems, self.model.config.markers)
        listed = ", ".join(f"{name} {value}" for name, value in figures.items())
        say(f"{self.model.name}, {heading}: {listed}")

    def _listener(
        self, add: Callable[[str, Trace], None], progress: Progress
    ) -> Listener:
        keys = {id(request): key for key, request in self.todo.items()}
        begun = {key: len(request.tokens) for key, request in self.todo.items()}
        hardware = environment.hardware()
        done: list[str] = []
        last = time.perf_counter()

        def finished(request: Request) -> None:
            nonlocal last
            key = keys[id(request)]
            trace = trace_of(self.subject, request, hardware)
            if request.stop == "refused":
                say(f"The server refused {request.name!r}: {request.refusal}")
            else:
                now = time.perf_counter()
                generated = len(request.tokens) - begun[key]
                trace = replace(trace, generated=generated, seconds=now - last)
                last = now
                add(key, trace)
            self.traces[key] = trace
            done.append(key)
            progress.advance(1)
            if len(done) == min(FIRST_LOOK, len(self.todo)):
                self._say_health(f"first {len(done)} {progress.doing} to finish", done)

        def unfinished(request: Request) -> None:
            add(keys[id(request)], trace_of(self.subject, request, hardware))

        return Listener(finished, progress.add_tokens, unfinished)

    def run(self, server: Server | None, progress: Progress) -> None:
        """Generate all that is missing in one go, so that the batch drains once."""
        requests = list(self.todo.values())
        with self.archive.journal.appending() as add:
            listener = self._listener(add, progress)
            complete(self.subject, requests, self.sampling, server, listener)

    def check_refusals(self, problems: int) -> None:
        """Stop if the server refused more than a few of a task's problems."""
        refused = [each for each in self.todo.values() if each.stop == "refused"]
        if len(refused) > max(1, REFUSED_SHARE * problems):
            raise StudyError(
                f"The server refused {len(refused)} prompts, such as "
                f"{refused[0].name!r}: {refused[0].refusal}. The other traces are kept."
            )
        if refused:
            say("Refused problems are left out. stage=traces asks for them again.")
