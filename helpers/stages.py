"""What each value of `stage=` does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """One part of a run.

    Attributes:
        passes: It covers the passes whose own `stage` is one of these.
        computes: Whether it runs those passes, or only requires them to be stored.
        runs_notebooks: Whether it goes on to fit the probes and write the tables.
    """

    passes: tuple[str, ...]
    computes: bool
    runs_notebooks: bool


STAGES = {
    "traces": Stage(("traces",), computes=True, runs_notebooks=False),
    "gpu": Stage(("traces", "gpu"), computes=True, runs_notebooks=False),
    "all": Stage(("traces", "gpu"), computes=True, runs_notebooks=True),
    "notebooks": Stage(("traces", "gpu"), computes=False, runs_notebooks=True),
}
