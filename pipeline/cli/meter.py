"""How far a command is."""

import time
from datetime import timedelta
from typing import Self

from pipeline.cli.terminal import err, say

SECONDS_BETWEEN_LINES = 15


class Meter:
    """A bar on a terminal; elsewhere, such as in a job's log, a line now and then."""

    logs_each_phase = False

    def __init__(self, first_phase: str) -> None:
        from rich.progress import BarColumn, Progress

        parts = "{task.description}", BarColumn(), "{task.fields[detail]}"
        self._bar = Progress(*parts, console=err, transient=True)
        self._task = self._bar.add_task("", detail="")
        self._phase, self._since, self._logged = first_phase, (0.0, 0), time.monotonic()

    def __enter__(self) -> Self:
        self.show(self._phase, 0, 0, [])
        return self

    def __exit__(self, *raised: object) -> None:
        self._hide()

    def count(self, phase: str, done: int, total: int) -> None:
        self.show(phase, done, total, [f"{done:,} of {total:,}"])

    def show(self, phase: str, done: int, total: int, details: list[str]) -> None:
        now, is_new, self._phase = time.monotonic(), phase != self._phase, phase
        # The pace counts from the first work done, so that starting up does not distort it.
        if is_new or not 0 < self._since[1] <= done:
            self._since = now, done
        began, done_then = self._since
        if done > done_then:
            left = (now - began) * (total - done) / (done - done_then)
            details = [*details, f"{timedelta(seconds=round(left))} left"]
        detail = ", ".join(details)
        if err.is_terminal:
            self._bar.tasks[0].total = total or None  # `update` cannot make a total unknown again.
            self._bar.update(self._task, description=phase, completed=done, detail=detail)
            self._bar.start()
        elif (is_new and self.logs_each_phase) or (detail and now - self._logged > SECONDS_BETWEEN_LINES):
            err.print(f"{phase}: {detail}" if detail else phase)
            self._logged = now

    def say(self, *lines: str) -> None:
        """The bar goes until the next `show`: while it is up, rich sends standard output its way."""
        self._hide()
        say(*lines)

    def _hide(self) -> None:
        if err.is_terminal:
            self._bar.stop()
