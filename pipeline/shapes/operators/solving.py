"""Solves in a child process, so that a native library that crashes or hangs costs a single shape."""

import atexit
import threading

from pipeline.shapes.faults import MissingPiece
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.guard import CHILD_ENVIRONMENT
from pipeline.shapes.operators import Arrays, Operator

IDLE_SECONDS = 5
_mine = threading.local()


def solve_apart(operator: Operator, surface: Geometry, cloud: Geometry, seconds: float) -> Arrays:
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    if not getattr(_mine, "child", None):
        _mine.child = ProcessPoolExecutor(max_workers=1, timeout=IDLE_SECONDS, env=CHILD_ENVIRONMENT)
        atexit.register(_mine.child.shutdown)
    try:
        return _mine.child.submit(operator.solve, surface, cloud).result(min(seconds, 1e8))
    except TimeoutError:
        cause = f"it takes over {seconds:g} s: raise read_seconds"
    except BrokenProcessPool:
        cause = "the solver crashed"
    _mine.child.shutdown(kill_workers=True)
    _mine.child = None
    raise MissingPiece(f"its {operator.title} cannot be solved for: {cause}")
