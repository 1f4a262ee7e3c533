"""The libraries, the commit and the machine that this process runs on."""

import math
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil

from helpers.project import PACKAGE

GB = 1e9
CGROUP = Path("/sys/fs/cgroup")
LIBRARIES = (
    "hyperbolic-reasoning",
    "torch",
    "transformers",
    "tokenizers",
    "bitsandbytes",
    "numpy",
    "scipy",
    "pandas",
    "latex2sympy2-extended",
)


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that numbers depend on."""
    found = {name: version(name) for name in LIBRARIES}
    found["python"] = platform.python_version()
    return found


def hardware() -> str:
    """The GPUs in use, or the CPU."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    return f"CPU ({platform.machine()}, {os.cpu_count()} cores)"


def _git(*arguments: str) -> str:
    command = ["git", *arguments]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    return done.stdout.strip()


def commit() -> str | None:
    """The commit of the code, marked if the code has been edited since."""
    if not (PACKAGE.parent / ".git").exists():
        return None
    head = _git("rev-parse", "HEAD")
    edited = _git("status", "--porcelain", "helpers", "params", "notebooks")
    return f"{head}-edited" if edited else head


def _cgroup_numbers(*names: str) -> list[int]:
    """The numbers in some files of the container's cgroup. "max" and -1 are none."""
    paths = [CGROUP / name for name in names]
    words = " ".join(path.read_text() for path in paths if path.exists()).split()
    return [int(word) for word in words if word.isdecimal()]


def cores() -> int:
    """The cores to use, within the affinity, a CPU quota and `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        if len(numbers := _cgroup_numbers(*files)) == 2:
            quota, period = numbers
            limits.append(math.floor(quota / period))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal():
        limits.append(int(asked))
    return max(1, min(limits))


def free_memory() -> int:
    """The bytes of main memory that this process could still take."""
    limits = _cgroup_numbers("memory.max", "memory/memory.limit_in_bytes")
    own = psutil.Process().memory_info()
    private = own.rss - getattr(own, "shared", 0)  # mapped files can be dropped
    left = [limit - private for limit in limits]
    return min([psutil.virtual_memory().available, *left])
