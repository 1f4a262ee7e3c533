"""The parts of `helpers` import one way, as docs/development.md says."""

import ast

from helpers.project import PACKAGE

ORDER = ["study", "paper", "branches", "run", "results", "jobs", "config", "passes"]
ORDER += ["models", "analysis", "probes", "tasks"]


def level(module):
    """Modules outside the order are leaves, which import only other leaves."""
    part = module.split(".")[1]
    return ORDER.index(part) if part in ORDER else len(ORDER)


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def upward(module, source):
    ours = [name for name in imported(source) if name.startswith("helpers.")]
    return [name for name in ours if level(name) < level(module)]


def test_nothing_imports_from_above():
    assert upward("helpers.jobs.fits", "def f():\n from helpers import results")
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        assert not upward(module, path.read_text()), module
