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
    """

    made_by: str
    version: int
    tables: tuple[str, ...]


CORRECTIONS = (
    Correction("attribution", 2, ("attribution", "ablation")),
    Correction("patching", 3, ("patching",)),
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


def is_withdrawn(manifest: Manifest, table: str) -> bool:
    """Whether one of a result's tables rests on something that has been corrected."""
    patterns = [p for due in corrections_due(manifest) for p in due.tables]
    return any(fnmatchcase(table, pattern) for pattern in patterns)
