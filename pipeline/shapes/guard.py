"""Runs the readers in a child process, so that one that crashes or hangs costs a single file."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pipeline.config import PrepareSettings
from pipeline.shapes.sources import Entry
from pipeline.shapes.walking import Outcome, Summarise, Walker
from pipeline.storage import Location

CHILD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Guard:
    """Keeps its child from one call to the next. The child ends when this process does."""

    def __init__(self) -> None:
        self._child: Any = None

    def outcomes(
        self,
        source: Location,
        entries: Sequence[Entry],
        settings: PrepareSettings,
        summarise: Summarise,
        settled: Sequence[str] = (),
    ) -> Iterator[tuple[Entry, Outcome]]:
        """Of every file in the entries, but for the members whose ids are in `settled`."""
        known, place = set(settled), 0
        try:
            while place < len(entries):
                for outcome in self._attempt((source, entries[place:], settings, summarise, known), settings):
                    yield entries[place], outcome
                    known.add(outcome.id)
                    place += outcome.id == entries[place].id
        except BaseException:
            self.close()
            raise

    def _attempt(self, request: tuple[Any, ...], settings: PrepareSettings) -> Iterator[Outcome]:
        """Outcomes until the work is done or the child dies, which rejects the file that it was reading."""
        if self._child is None or self._child.poll() is not None:
            self.start()
        begun: list[str] = []
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            self._child.stdin.write(pickle.dumps(request))
            self._child.stdin.flush()
            while (message := pickle.load(self._child.stdout)) is not None:
                if isinstance(message, str):
                    begun.append(message)
                else:
                    begun.pop()
                    yield message
            return
        code = self._child.wait()
        if not begun:
            if -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGALRM):  # Between two files.
                return
            raise RuntimeError(f"The process that reads files ended with code {code}.")
        if code == -signal.SIGALRM:
            reason = f"it takes over {settings.read_seconds:g} s to read: raise read_seconds"
        else:
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            reason = f"its reader crashed ({how}): it is damaged, or too large for this machine's memory"
        yield Outcome(begun[-1], "rejected", reason, may_pass=True)

    def start(self) -> None:
        self.close()
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | CHILD_ENVIRONMENT
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is the parent's to handle.
        )

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            with suppress(BrokenPipeError):
                self._child.communicate()
            self._child = None


def serve() -> None:
    """The child. Its alarm is left to the kernel, which ends it even inside a C library."""
    replies = os.dup(1)
    for noisy in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), noisy)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def send(message: str | Outcome | None, seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)  # Waiting for the parent is not reading.
        pickle.dump(message, pipe, protocol=5)
        pipe.flush()
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def begin(id: str | None, seconds: float) -> None:
        if id is None:
            signal.setitimer(signal.ITIMER_REAL, seconds)
        else:
            send(id, seconds)

    with open(replies, "wb") as pipe, suppress(EOFError):
        while True:
            source, entries, settings, summarise, settled = pickle.load(sys.stdin.buffer)
            timed = (partial(tell, seconds=min(settings.read_seconds, 1e8)) for tell in (begin, send))
            Walker(source, settings, summarise, settled, *timed).walk(entries)
            send(None, 0)
