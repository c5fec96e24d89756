"""The files that a file names, such as a glTF's buffers or an assembly's parts."""

from collections.abc import Callable

Sibling = Callable[[str], bytes]  # Reads a file by its path from the one being read.


def is_outside(path: str) -> bool:
    """Such a path is never opened, because it could name any file of this machine."""
    return path.startswith("/") or ":" in path or ".." in path.split("/")


def read_sibling(sibling: Sibling | None, path: str) -> bytes | None:
    """None if the file is not there, or if the one that names it came without a folder."""
    try:
        return sibling(path) if sibling else None
    except (OSError, KeyError):
        return None
