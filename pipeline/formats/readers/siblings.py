"""The files that a file names, such as a glTF's buffers or an assembly's parts."""

from collections.abc import Callable

Sibling = Callable[[str], bytes]  # Reads a file by its path from the one being read.


def is_outside(path: str) -> bool:
    """Tells whether a path leaves the source. It is then never opened, as it could name any file at all."""
    return path.startswith("/") or ":" in path or ".." in path.split("/")


def read_sibling(sibling: Sibling | None, path: str) -> bytes | None:
    """Reads a file that another names. Returns None if it is missing, or there is no folder to look in."""
    try:
        return sibling(path) if sibling else None
    except (OSError, KeyError):
        return None
