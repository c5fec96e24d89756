"""Solves in a child process, so that a native library that crashes or hangs costs a single shape."""

import threading

from pipeline.shapes.child import Child, Died
from pipeline.shapes.faults import MissingPiece
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.operators import Arrays, Operator

IDLE_SECONDS = 5  # Ray keeps its workers, and their children would hold memory all through training.
_mine = threading.local()


def solve_apart(operator: Operator, surface: Geometry, cloud: Geometry, seconds: float) -> Arrays:
    if not hasattr(_mine, "child"):
        _mine.child = Child(IDLE_SECONDS)
    try:
        return _mine.child.call(seconds, operator.solve, surface, cloud)
    except Died as death:
        cause = (
            f"it takes over {seconds:g} s: raise read_seconds" if death.timed_out else "the solver crashed"
        )
        raise MissingPiece(f"its {operator.title} cannot be solved for: {cause}") from None
