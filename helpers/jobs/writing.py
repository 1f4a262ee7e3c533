"""Writes the traces that the bank lacks, and keeps each one as it is finished."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from helpers.errors import StudyError
from helpers.jobs.bank import COMPLETE, Bank
from helpers.jobs.progress import Progress, say
from helpers.models.configured import ConfiguredModel
from helpers.models.generation import complete, request_for, trace_of
from helpers.models.loading import Subject
from helpers.models.replies import Trace, health, trace_table
from helpers.models.sampling import Listener, Request
from helpers.models.text import question_ids
from helpers.results import provenance
from helpers.settings import Sampling, Server
from helpers.tasks.problem import Problem

FIRST_LOOK = 20  # traces, after which their health is printed
REFUSED_SHARE = 0.05  # more than this points to the server, and not to the prompts


class Writer:
    """Gathers a trace for each of some problems of one task.

    Attributes:
        traces: Those that are finished, by the key of their problem.
        todo: The requests for the others, by the same keys.
    """

    def __init__(
        self,
        model: ConfiguredModel,
        subject: Subject,
        spec: dict[str, Any],
        problems: list[Problem],
    ) -> None:
        self.model = model
        self.subject = subject
        self.spec = spec
        self.sampling = Sampling(**spec["sampling"])
        self.bank = Bank(model.config.store, spec)
        self.problems = {self.bank.key(problem): problem for problem in problems}
        self.traces: dict[str, Trace] = {}
        self.todo: dict[str, Request] = {}
        known = self.bank.traces(self.problems)
        for key in self.problems:
            self._take_up(key, known.get(key))

    def _take_up(self, key: str, known: Trace | None) -> None:
        """Use a known trace as it is, cut it to the limit, or go on from its end."""
        problem = self.problems[key]
        if known is None:
            options = self.spec["instruction"], self.spec["template"]
            prompt = question_ids(self.subject.tokenizer, problem.prompt, *options)
            request = request_for(self.subject, problem.id, prompt, self.sampling)
        else:
            room = self.bank.limit - len(known.trace_ids)
            is_final = room > 0 if known.stop in COMPLETE else room == 0
            if is_final:
                self.traces[key] = known
                return
            request = request_for(
                self.subject,
                problem.id,
                known.prompt_ids,
                self.sampling,
                known.trace_ids,
            )
        if request.stop:
            hardware = known.hardware if known else provenance.hardware()
            self.traces[key] = trace_of(self.subject, request, hardware)
        else:
            self.todo[key] = request

    def _look(self, heading: str, keys: list[str]) -> None:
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
        hardware = provenance.hardware()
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
                self._look(f"first {len(done)} {progress.doing} to finish", done)

        return Listener(finished, progress.add_tokens)

    def write(self, server: Server | None, progress: Progress) -> None:
        """Generate all that is missing in one go, so that the batch drains once."""
        requests = list(self.todo.values())
        with self.bank.journal.appending() as add:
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
