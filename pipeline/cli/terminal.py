"""Results go to standard output; progress, warnings and errors to standard error."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console

# Markup is off so that a name with brackets is printed as it is.
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
# Control characters, marks that turn the text's direction, and bytes that were no UTF-8.
STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def say(*lines: str) -> None:
    print("".join(f"{_visible(line)}\n" for line in lines), end="", flush=True)


def warn(text: str, style: str = "yellow") -> None:
    err.print(*map(_visible, text.split("\n")), sep="\n", style=style)


def complain(error: Exception) -> None:
    warn(f"Error: {error}", "red")


def _visible(text: str) -> str:
    """Makes control characters visible, because a file's name must not steer the terminal."""
    return STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def columns(rows: Iterable[Sequence[str]], alignment: str) -> list[str]:
    """Lays out rows as columns, each aligned by a < or > in `alignment`. No cell is cut to fit."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths)).rstrip()
        for row in table
    ]
