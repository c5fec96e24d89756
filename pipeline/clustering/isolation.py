"""Runs faiss where it cannot meet torch, because on macOS their two OpenMP libraries crash one process."""

import os
import sys
import threading
from functools import cache
from importlib import import_module
from typing import Any

from pipeline.child import Child

NEEDS_OWN_PROCESS = sys.platform == "darwin"


def call_isolated(module: str, function: str, *arguments: Any) -> Any:
    """Calls a function by name, so that only the process that runs it imports its module."""
    if not NEEDS_OWN_PROCESS:
        return _call(module, function, *arguments)
    child, lock = _child_of(os.getpid())
    with lock:
        return child.call(0, _call, module, function, *arguments)


def _call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(import_module(module), function)(*arguments)


@cache
def _child_of(process_id: int) -> tuple[Child, threading.Lock]:
    """All threads of a process share one child, so that a large index is loaded only once."""
    return Child(single_threaded=False), threading.Lock()
