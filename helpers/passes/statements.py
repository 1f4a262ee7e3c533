"""The control for `nodes`: each statement of a proof, read without its problem."""

from helpers.passes.nodes import Nodes


class Statements(Nodes):
    """Reads each node after a bare cue."""

    opening = "Statement:"


PASS = Statements()
