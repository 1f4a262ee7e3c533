"""Keeps keys and passwords out of every message, log, notebook and manifest."""

import json
import os
import re
from urllib.parse import quote

HIDDEN = "***"
SECRET_NAME = r"[\w.-]*(?:api[_-]?key|[_-]token|password|secret)"
SHORTEST = 4  # a shorter piece of a secret would blank ordinary words
_VALUE = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s,}\]]+)"""
PATTERNS = (
    r"(://).*(?=@)",  # a password can hold any character, so this goes to the last @
    r"(://[^\s?]*\?)[^\s'\"]+",  # the query of an address
    rf"(?i)({SECRET_NAME}['\"]?\s*[=:]\s*){_VALUE}",
    rf"(?i)(--{SECRET_NAME}['\"]?[\s,]+){_VALUE}",
)
_known: set[str] = set()


def hide(*secrets: str) -> None:
    """Blank these values from now on, wherever they turn up."""
    _known.update(secrets)


def _spellings(secret: str) -> set[str]:
    """A secret and each of its words, as they are and as libraries escape them."""
    found = set()
    for piece in secret, *secret.split():
        found.update([piece, ascii(piece)[1:-1], json.dumps(piece)[1:-1]])
        found.add(quote(piece, safe="", errors="surrogateescape"))
    return {spelling for spelling in found if len(spelling.strip()) >= SHORTEST}


def redacted(text: str) -> str:
    """The text with every known secret, and whatever is written like one, blanked."""
    secrets = set(_known)
    for name, value in os.environ.items():
        if re.fullmatch(SECRET_NAME, name, re.IGNORECASE) and value != "true":
            secrets.add(value)
    spellings = set().union(*map(_spellings, secrets))
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, HIDDEN)
    for pattern in PATTERNS:
        text = re.sub(pattern, rf"\1{HIDDEN}", text)
    return text


def without_address(override: str) -> str:
    """Blank a server's address, which can hold a host's name or a password."""
    key, _, value = override.partition("=")
    if key.endswith("server.url"):
        return f"{key}=-"
    return f"{key}=" + re.sub(rf"(\burl\s*:\s*){_VALUE}", r"\1-", value)


def printable(text: str) -> str:
    """Write out each control character, so that a text cannot command a terminal."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)
