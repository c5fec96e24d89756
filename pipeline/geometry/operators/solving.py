"""Solves in a child process, so that a native library that crashes or hangs costs a single shape."""

from pipeline.child import Died, shared_child
from pipeline.geometry.faults import MissingPiece
from pipeline.geometry.operators import Arrays, Operator
from pipeline.geometry.types import Geometry

IDLE_SECONDS = 5  # Ray keeps its workers, and their children would hold memory all through training.


def solve_apart(
    operator: Operator, surface: Geometry, cloud: Geometry, seconds: float, idle_seconds: float = IDLE_SECONDS
) -> Arrays:
    """Returns the operator's arrays for one shape. A crash or a timeout raises `MissingPiece`."""
    try:
        return shared_child(idle_seconds).call(seconds, operator.solve, surface, cloud)
    except Died as death:
        cause = (
            f"it takes over {seconds:g} s: raise read_seconds" if death.timed_out else "the solver crashed"
        )
        raise MissingPiece(f"its {operator.title} cannot be solved for: {cause}") from None
