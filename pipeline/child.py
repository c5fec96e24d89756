"""A child process for readers and solvers, whose native libraries may crash or hang."""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, TypeVar

SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
IDLE_BETWEEN_QUERIES = 300  # Seconds. Starting a child takes longer than most queries do.
IDLE = 75  # The exit code of a child that was given no work.
Send = Callable[[Any], None]
Result = TypeVar("Result")
_children = threading.local()


class Died(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(signal.strsignal(-code) if code < 0 else f"exit code {code}")
        self.code, self.timed_out = code, code == -signal.SIGALRM


class Child:
    """A process that is kept from call to call, and ends with this object. It serves one thread at a time."""

    def __init__(self, idle_seconds: float | None = None, single_threaded: bool = True) -> None:
        self._idle_seconds = idle_seconds
        self._thread_limits = SINGLE_THREADED if single_threaded else {}
        self._process: Any = None
        self._end: Callable[[], None] = lambda: None

    def call(
        self,
        seconds: float,
        function: Callable[..., Result],
        *arguments: Any,
        meanwhile: Callable[[], object] | None = None,
    ) -> Result:
        """Calls the function in the child, with a deadline of `seconds`, or with none if that is 0.

        It raises what the function raises, or `Died`.
        `meanwhile` runs in this process while the child works.
        """
        ((result, error),) = self.messages(_call, seconds, function, *arguments, meanwhile=meanwhile)
        if error:
            raise error
        return result

    def messages(
        self, work: Callable[..., None], *arguments: Any, meanwhile: Callable[[], object] | None = None
    ) -> Generator[Any, None, None]:
        """Yields what `work(send, *arguments)` sends, until it returns or the process has `Died`."""
        if self._process is None or self._process.poll() is not None:
            self._start()
        try:
            with suppress(BrokenPipeError):
                self._process.stdin.write(pickle.dumps((work, arguments), protocol=5))
                self._process.stdin.flush()
            if meanwhile:
                meanwhile()
            with suppress(EOFError, pickle.UnpicklingError):
                while (message := pickle.load(self._process.stdout)) is not None:
                    yield message
                return
            if (code := self._process.wait()) != IDLE:
                raise Died(code)
        except BaseException:
            self.close()
            raise
        yield from self.messages(work, *arguments)  # It left just as it was asked.

    def close(self) -> None:
        self._end()

    def _start(self) -> None:
        self.close()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({self._idle_seconds})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | self._thread_limits
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is the parent's to handle.
        )
        self._end = weakref.finalize(self, _kill, self._process)


def shared_child(idle_seconds: float) -> Child:
    """Returns the calling thread's child. A forked process gets a new one, never its parent's."""
    return vars(_children).setdefault(f"{os.getpid()} {idle_seconds}", Child(idle_seconds))


def _kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(BrokenPipeError):
        process.communicate()


def end_after(seconds: float) -> None:
    """Has the kernel end this child after `seconds`, even inside a C library. 0 cancels the deadline."""
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))


def _call(send: Send, seconds: float, function: Callable[..., Any], *arguments: Any) -> None:
    end_after(seconds)
    try:
        send((function(*arguments), None))
    except Exception as error:
        send((None, error))


def serve(idle_seconds: float | None) -> None:
    """Runs in the child, and does the work that the parent sends until it has been idle for too long."""
    replies, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def send(message: Any) -> None:
        end_after(0)  # Waiting for the parent is not work.
        pickle.dump(message, pipe, protocol=5)
        pipe.flush()

    with open(replies, "wb") as pipe, suppress(EOFError):
        while select.select([sys.stdin], [], [], idle_seconds)[0]:
            work, arguments = pickle.load(sys.stdin.buffer)
            os.dup2(nowhere, 2)  # Only now, so that a failed import is seen.
            work(send, *arguments)
            send(None)
        sys.exit(IDLE)
