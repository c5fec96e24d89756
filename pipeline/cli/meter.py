"""How far a command is."""

import time
from datetime import timedelta
from typing import Self

from pipeline.cli.terminal import err

SECONDS_BETWEEN_LINES = 15


class Meter:
    """A bar on a terminal; elsewhere, such as in a job's log, a line now and then."""

    def __init__(self, first_phase: str | None = None) -> None:
        """Without a `first_phase` the work is long, so a log gets a line as each phase begins."""
        from rich.progress import BarColumn, Progress

        parts = "{task.description}", BarColumn(), "{task.fields[detail]}"
        self._bar = Progress(*parts, console=err, transient=True)
        self._task = self._bar.add_task("", detail="")
        self._phase, self._logs_phases = first_phase, not first_phase
        self._since, self._logged = (0.0, 0), time.monotonic()

    def __enter__(self) -> Self:
        if self._phase:
            self.show(self._phase, 0, 0, [])
        return self

    def __exit__(self, *raised: object) -> None:
        self.hide()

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
            self._bar.tasks[0].total = total or None
            self._bar.update(self._task, description=phase, completed=done, detail=detail)
            self._bar.start()
        elif (is_new and self._logs_phases) or (detail and now - self._logged > SECONDS_BETWEEN_LINES):
            err.print(f"{phase}: {detail}" if detail else phase)
            self._logged = now

    def hide(self) -> None:
        """Until the next `show`. While the bar is up, rich sends standard output its way."""
        if err.is_terminal:
            self._bar.stop()
