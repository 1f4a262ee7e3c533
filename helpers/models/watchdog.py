"""Runs a command, and ends it and its children once standard input closes.

A server is started through this script. Its input is a pipe from the worker, which
closes however the worker ends, so no server is left holding a GPU.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_SECONDS = 3


def _signal_group(process: subprocess.Popen, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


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
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
