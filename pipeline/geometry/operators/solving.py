"""Solves in a child process, so that a native library that crashes or hangs costs a single shape."""

import os
import threading

from pipeline.child import Child, Died
from pipeline.geometry.faults import MissingPiece
from pipeline.geometry.operators import Arrays, Operator
from pipeline.geometry.types import Geometry

IDLE_SECONDS = 5  # Ray keeps its workers, and their children would hold memory all through training.
IDLE_BETWEEN_QUERIES = 300  # A new child takes a second, and a solve a tenth.
_mine = threading.local()


def solve_apart(
    operator: Operator, surface: Geometry, cloud: Geometry, seconds: float, idle_seconds: float = IDLE_SECONDS
) -> Arrays:
    # By process too, as a forked one must not talk to its parent's child.
    child = vars(_mine).setdefault(f"{os.getpid()} {idle_seconds}", Child(idle_seconds))
    try:
        return child.call(seconds, operator.solve, surface, cloud)
    except Died as death:
        cause = (
            f"it takes over {seconds:g} s: raise read_seconds" if death.timed_out else "the solver crashed"
        )
        raise MissingPiece(f"its {operator.title} cannot be solved for: {cause}") from None
