"""How long work reports on itself. This imports no reader, so a search need not wait for them."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # The phase, the work done and all of it.


def no_progress(phase: str, done: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""
