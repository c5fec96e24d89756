"""Solves in a child process, so that a native library that crashes or hangs costs a single shape."""

from concurrent.futures import TimeoutError
from functools import cache
from typing import Any

from pipeline.shapes.faults import UnreadableShape
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.guard import CHILD_ENVIRONMENT
from pipeline.shapes.operators import Arrays, Operator

IDLE_SECONDS = 5


def solve_apart(operator: Operator, surface: Geometry, cloud: Geometry, seconds: float) -> Arrays:
    from joblib.externals.loky import BrokenProcessPool

    try:
        return _child().submit(operator.solve, surface, cloud).result(min(seconds, 1e8))
    except TimeoutError:
        cause = f"it takes over {seconds:g} s"
    except BrokenProcessPool:
        cause = "the solver crashed"
    _child().shutdown(kill_workers=True)
    _child.cache_clear()
    raise UnreadableShape(f"its {operator.title} cannot be solved for: {cause}")


@cache
def _child() -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(max_workers=1, timeout=IDLE_SECONDS, env=CHILD_ENVIRONMENT)
