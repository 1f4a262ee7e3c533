"""The one error that users are meant to read."""

from collections.abc import Iterable

from helpers.redaction import redacted


class StudyError(ValueError):
    """A fault in the input or the set-up, shown as one line with no traceback."""

    def __init__(self, message: object) -> None:
        super().__init__(redacted(str(message)))


class WouldWaste(StudyError):
    """A request that would pay again for stored work, so that no part of it runs."""


def unknown(kind: str, name: object, known: Iterable[str]) -> StudyError:
    """The error for a name that is not among the `known` ones."""
    return StudyError(f"Unknown {kind} {name!r}. Choose from: {', '.join(known)}.")


def one_line(error: BaseException) -> str:
    """Another library's message, fit for the end of one of ours."""
    return " ".join(redacted(str(error)).split())[:400] or type(error).__name__
