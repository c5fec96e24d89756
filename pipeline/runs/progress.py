"""The main process writes a run's progress into its folder, and the driver reads it there."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from pipeline.runs.layout import PROGRESS
from pipeline.storage import Location


def seconds_between_writes(run: Location) -> float:
    """Returns a longer interval for S3, which charges for each request."""
    return 1.0 if run.is_local else 10.0


@dataclass
class Progress:
    phase: str = "start"
    done: int = 0
    total: int = 0
    epochs: list[dict[str, float]] = field(default_factory=list)


def read_progress(run: Location, last: Progress) -> Progress:
    """Reads the progress, or returns `last` if the file is missing or is replaced in S3 meanwhile."""
    with suppress(OSError, ValueError):
        return Progress(**(run / PROGRESS).read_json())
    return last


class ProgressFile:
    """Writes the progress and times the phases. With no run, it only times them."""

    def __init__(self, run: Location | None) -> None:
        self.seconds: dict[str, float] = {}
        self._run, self._now = run, Progress()
        self._began = self._written = time.perf_counter()

    def begin(self, phase: str, total: int = 0) -> None:
        if self._now.phase != "start":
            self.seconds[self._now.phase] = time.perf_counter() - self._began
        self._now, self._began = Progress(phase, 0, total, self._now.epochs), time.perf_counter()
        self._write()

    def update(self, done: int, epochs: list[dict[str, float]] | None = None) -> None:
        self._now.done, self._now.epochs = done, epochs or self._now.epochs
        if self._run and time.perf_counter() - self._written >= seconds_between_writes(self._run):
            self._write()

    def _write(self) -> None:
        self._written = time.perf_counter()
        if self._run:
            with suppress(OSError):  # Training goes on; a full disk is reported by the next checkpoint.
                (self._run / PROGRESS).post(json.dumps(asdict(self._now)).encode())
