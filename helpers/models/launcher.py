"""Starts the server of `serve=` for one model, waits for it, and stops it."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import requests

from helpers.errors import StudyError
from helpers.kernel import socket_folder
from helpers.models import watchdog
from helpers.redaction import printable, redacted
from helpers.settings import Serve

HOST = "127.0.0.1"
DTYPES = {"bf16": "bfloat16", "fp16": "float16", "float32": "float32"}
SHARED_MEMORY = Path("/dev/shm")
NOT_INHERITED = (
    # These describe this process's Python, and the server has its own.
    *("PYTHONPATH", "PYTHONHOME", "OMP_NUM_THREADS"),
    # With one of these, the server would refuse our requests, which carry no key.
    *("STUDY_API_KEY", "VLLM_API_KEY", "LLAMA_API_KEY"),
)


class CannotServe(StudyError):
    """A server that did not start, or that died."""


def program(serve: Serve, project: Path) -> str:
    """Find the server's executable, from the project folder or else on the path."""
    name = serve.program
    found = shutil.which(project / Path(name).expanduser()) or shutil.which(name)
    if found is None:
        raise CannotServe(
            f"Cannot find {name}, the program of serve={serve.name}. Install it as "
            "docs/gpu.md says, or set serve.program."
        )
    return str(found)


def _driver() -> int | None:
    """The major version of the NVIDIA driver, if there is one."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with suppress(OSError, ValueError):
        said = subprocess.run(query, capture_output=True, text=True).stdout
        return int(said.partition(".")[0])
    return None


def check_machine(serve: Serve, project: Path, gpus: int, cards: int) -> None:
    """Stop at whatever would end the server only after its download."""
    program(serve, project)
    needs = f"serve={serve.name} needs"
    if gpus > max(1, cards):
        raise CannotServe(
            f"{needs} {gpus} cards for this model, and the machine has {cards}. Leave "
            "the model out, or run it without serve=."
        )
    if serve.driver and (driver := _driver()) and driver < serve.driver:
        raise CannotServe(
            f"{needs} NVIDIA driver {serve.driver} or later (serve.driver), and the "
            f"machine has {driver}."
        )
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if serve.compiler and not any(map(shutil.which, compilers)):
        raise CannotServe(f"{needs} a C compiler. Install gcc, or set CC.")
    if gpus > 1 and serve.shared_memory_mb:
        free = shutil.disk_usage(SHARED_MEMORY).free / 2**20
        if free < serve.shared_memory_mb:
            raise CannotServe(
                f"{needs} {serve.shared_memory_mb} MiB of {SHARED_MEMORY} on {gpus} "
                f"cards, and {free:.0f} are free. Start Docker with --shm-size=1g."
            )


def arguments(serve: Serve, fields: dict[str, object]) -> list[str]:
    """The server's arguments, with a model's fields and its own filled in."""
    fields = {**fields, "host": HOST, "requests": serve.requests}
    if serve.precision in DTYPES:
        fields["dtype"] = DTYPES[serve.precision]
    try:
        return [argument.format_map(fields) for argument in serve.arguments]
    except (LookupError, ValueError) as error:
        raise CannotServe(
            f"serve.arguments asks for {error}, and at serve.precision="
            f"{serve.precision} the fields are {', '.join(fields)}."
        ) from None


def _environment(serve: Serve, executable: str) -> dict[str, str]:
    variables = {k: v for k, v in os.environ.items() if k not in NOT_INHERITED}
    variables["PATH"] = f"{Path(executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables["VLLM_RPC_BASE_PATH"] = socket_folder()
    return variables | serve.environment


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Launched:
    """A running server on loopback. Its output is added to the end of `log`."""

    def __init__(
        self, serve: Serve, project: Path, fields: dict[str, object], log: Path
    ) -> None:
        self.serve = serve
        port = _free_port()
        self.address = f"http://{HOST}:{port}"
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)

        executable = program(serve, project)
        words = arguments(serve, {**fields, "port": port})
        with log.open("ab") as file:
            self._log_start = file.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-I", watchdog.__file__, executable, *words],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                cwd=project,
                env=_environment(serve, executable),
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
        """Stop if the server has died, with its first exception or its last words."""
        if (status := self._process.poll()) is None:
            return
        written = self.log.read_bytes()[self._log_start :].decode(errors="replace")
        written = redacted(written)
        first = re.search(r"(?m)^(?!.*WARNING).*?(\w*(?:Error|Exception): .*)", written)
        said = first[1][:400] if first else " ".join(written.split())[-400:]
        raise CannotServe(
            f"{self.serve.name} died with status {status}. Finished traces are kept. "
            f"Its log, {self.log}, says: {printable(said)}"
        )

    def stop(self) -> None:
        """End the server and all its processes, and wait until they are gone."""
        self._process.communicate()
