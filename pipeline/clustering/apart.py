"""Runs faiss where it cannot meet torch: on macOS their two OpenMP libraries crash one process."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

NEEDS_OWN_PROCESS = sys.platform == "darwin"


def apart(module: str, function: str, *arguments: Any) -> Any:
    """Call a function by name, so that only the process that runs it imports its module."""
    if NEEDS_OWN_PROCESS:
        return _worker().submit(_call, module, function, *arguments).result()
    return _call(module, function, *arguments)


def _call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(import_module(module), function)(*arguments)


@cache
def _worker() -> Any:
    # Unlike the standard library's, this pool does not import the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(max_workers=1)
