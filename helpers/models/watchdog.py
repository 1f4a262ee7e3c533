"""Runs a command, and ends it and its children once standard input closes.

A server is started through this script. Its input is a pipe from the worker, which
closes however the worker ends, so no server is left holding a GPU.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

GRACE_SECONDS = 3
RELEASE_SECONDS = 60  # for killed processes to give back a GPU's memory


def _signal_group(process: subprocess.Popen, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _group_is_alive(group: int) -> bool:
    for process in psutil.process_iter(["status"]):
        with suppress(ProcessLookupError):
            is_member = os.getpgid(process.pid) == group
            if is_member and process.info["status"] != psutil.STATUS_ZOMBIE:
                return True
    return False


def main() -> None:
    """Exit with the command's own status."""
    process = subprocess.Popen(
        sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True
    )

    def end_with_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        _signal_group(process, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        _signal_group(process, signal.SIGKILL)

    threading.Thread(target=end_with_input, daemon=True).start()
    status = process.wait()
    _signal_group(process, signal.SIGKILL)  # any children that it left behind
    deadline = time.monotonic() + RELEASE_SECONDS
    while _group_is_alive(process.pid) and time.monotonic() < deadline:
        time.sleep(0.1)
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
