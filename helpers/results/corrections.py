"""The versions of passes and protocols that were wrong, and the tables that they made.

Such tables still open. The paper leaves them out until their study is run again.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from helpers.results.manifest import Manifest


@dataclass(frozen=True)
class Correction:
    """A pass or protocol, its first sound version, and what earlier ones spoiled.

    Attributes:
        made_by: The name of the pass or the protocol.
        version: The first version that is sound.
        tables: Patterns for the names of the tables that rest on it.
        spared: The tables among those that do not.
        note: If those tables are right for what they measured, what to call them. They
            are then drawn under that name when their study is asked for.
    """

    made_by: str
    version: int
    tables: tuple[str, ...]
    spared: tuple[str, ...] = ()
    note: str | None = None


WITHOUT_PROBES = (
    *("traces", "task_traces", "pair_traces", "task_overview", "workshop_compression"),
    *("statistics", "token_statistics", "late_change", "lens"),
)
CORRECTIONS = (
    Correction("attribution", 2, ("attribution", "ablation")),
    Correction("patching", 3, ("patching",)),
    # The workshop's probe had another start, and ridge regression stood in for matched
    # probes. Manifests of that time do not tell the two protocols apart.
    Correction("workshop", 4, ("*",), WITHOUT_PROBES, "earlier protocol"),
)


def corrections_due(manifest: Manifest) -> list[Correction]:
    """The corrections that were made after a result."""
    used = {(each.made_by, each.version) for each in manifest.inputs.values()}
    return [
        correction
        for correction in CORRECTIONS
        if any(
            name == correction.made_by and v < correction.version for name, v in used
        )
    ]


def corrections_of(manifest: Manifest, table: str) -> list[Correction]:
    """The corrections that one of a result's tables has missed."""
    return [
        due
        for due in corrections_due(manifest)
        if table not in due.spared and any(fnmatchcase(table, p) for p in due.tables)
    ]
