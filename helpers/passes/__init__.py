"""The passes of a model over a task. Each file here defines one, as `PASS`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from helpers.errors import unknown

if TYPE_CHECKING:
    from helpers.passes.base import Pass


def pass_names() -> list[str]:
    """List the passes."""
    return [module.name for module in iter_modules(__path__) if module.name != "base"]


@cache
def find_pass(name: str) -> "Pass":
    """Look a pass up by the name of its file."""
    if name not in pass_names():
        raise unknown("pass", name, pass_names())
    return import_module(f"{__name__}.{name}").PASS
