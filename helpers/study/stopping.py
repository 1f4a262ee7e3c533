"""Makes Ctrl-C stop a run at once.

Every file is written whole or not at all, so nothing needs to wind down. Workers,
kernels and servers each end when the process that started them does.
"""

import logging
import os
import signal
from collections.abc import Callable

ON_STOP: list[Callable[[], object]] = []  # for work that would outlive this process
STOPPED = "Stopped. Finished work is kept, and the same command goes on from it."


def _stop(number: int, _: object) -> None:
    try:
        os.write(2, f"\n{STOPPED}\n".encode())
        logging.getLogger("study").info(STOPPED)
        for cancel in ON_STOP:
            cancel()
    finally:
        os._exit(128 + number)


def stop_on_interrupt() -> None:
    """Take over Ctrl-C, and the signal with which a machine is shut down."""
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
