"""How a Jupyter kernel is started to run a notebook."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import traitlets.config

# A socket's path holds at most 107 bytes, and kernels and servers add their own names.
LONGEST_FOLDER = 50


def socket_folder() -> str:
    """The temporary folder, or /tmp if its path is too long to hold a socket."""
    folder = gettempdir()
    return folder if len(os.fsencode(folder)) <= LONGEST_FOLDER else "/tmp"


@contextmanager
def kernel_options() -> Iterator[dict[str, Any]]:
    """The options with which papermill or nbclient starts this Python's kernel."""
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    # Socket files of its own, since kernels that start together race for TCP ports.
    with TemporaryDirectory(dir=socket_folder()) as sockets:
        manager = {"transport": "ipc", "ip": f"{sockets}/kernel"}
        yield {
            "kernel_name": "python3",
            "config": traitlets.config.Config({"KernelManager": manager}),
            "extra_arguments": [
                "--log-level=CRITICAL",
                "--HistoryManager.enabled=False",
            ],
        }
