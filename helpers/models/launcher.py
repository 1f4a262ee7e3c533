"""Starts the server of `serve=` for one model, waits for it, and stops it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import requests

from helpers.errors import StudyError
from helpers.models import watchdog
from helpers.models.configured import ConfiguredModel
from helpers.models.replies import printable
from helpers.settings import Config

HOST = "127.0.0.1"
DTYPES = {"bf16": "bfloat16", "fp16": "float16", "float32": "float32"}
# These describe this process's Python, and the server has its own.
NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "OMP_NUM_THREADS")


class CannotServe(StudyError):
    """A server that did not start, or that died."""


def program(config: Config) -> str:
    """Find the server's executable, from the project folder or else on the path."""
    assert config.serve is not None
    name = config.serve.program
    found = shutil.which(config.project / Path(name).expanduser()) or shutil.which(name)
    if found is None:
        raise CannotServe(
            f"Cannot find {name}, the program of serve={config.serve.name}. Install it "
            "as docs/gpu.md says, or set serve.program."
        )
    return str(found)


def command(model: ConfiguredModel, context: int, port: int) -> list[str]:
    """Fill in the server's arguments for a model."""
    serve = model.config.serve
    assert serve is not None
    fields = {
        "model": model.name,
        "id": model.settings.id,
        "revision": model.checkpoint.revision,
        "host": HOST,
        "port": port,
        "context": context,
        "gpus": model.settings.gpus,
        "requests": serve.requests,
    }
    if serve.precision in DTYPES:
        fields["dtype"] = DTYPES[serve.precision]
    try:
        arguments = [argument.format_map(fields) for argument in serve.arguments]
    except (LookupError, ValueError) as error:
        raise CannotServe(
            f"serve.arguments asks for {error}, and at serve.precision="
            f"{serve.precision} the fields are {', '.join(fields)}."
        ) from error
    return [program(model.config), *arguments]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Launched:
    """A running server on loopback, whose context holds so many tokens."""

    def __init__(self, model: ConfiguredModel, context: int) -> None:
        config = model.config
        assert config.serve is not None
        self.serve = config.serve
        port = _free_port()
        self.address = f"http://{HOST}:{port}"
        self.log = config.runs / config.study.name / f"server.{model.name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)

        words = command(model, context, port)
        environment = {k: v for k, v in os.environ.items() if k not in NOT_INHERITED}
        environment["PATH"] = f"{Path(words[0]).parent}{os.pathsep}{os.environ['PATH']}"
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", watchdog.__file__, *words],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=config.project,
                env=environment | self.serve.environment,
                start_new_session=True,
            )
        try:
            self._wait()
        except BaseException:
            self.stop()
            raise

    def _wait(self) -> None:
        deadline = time.monotonic() + 60 * self.serve.start_minutes
        with requests.Session() as session:
            session.trust_env = False
            while time.monotonic() < deadline:
                self.require_alive()
                with suppress(requests.RequestException):
                    if session.get(f"{self.address}/health", timeout=5).ok:
                        return
                time.sleep(0.2)
        raise CannotServe(
            f"{self.serve.name} was not ready after {self.serve.start_minutes:g} "
            f"minutes (serve.start_minutes). Its log is {self.log}."
        )

    def require_alive(self) -> None:
        """Stop with the server's last words if it has died."""
        if (status := self._process.poll()) is not None:
            ending = " ".join(self.log.read_text(errors="replace").split())[-400:]
            raise CannotServe(
                f"{self.serve.name} died with status {status}. Finished traces are "
                f"kept. Its log, {self.log}, ends: {printable(ending)}"
            )

    def stop(self) -> None:
        """End the server and all its processes, and wait until they are gone."""
        self._process.communicate()
