"""One writer at a time for a run or a data set."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from pipeline.errors import UserError
from pipeline.storage import Location

LOCK_NAME = ".lock"
RENEW_SECONDS = 3.0


@contextmanager
def sole_writer(folder: Location) -> Iterator[None]:
    """Refuse at once if another process is writing to `folder`. A killed one holds nothing."""
    busy = UserError(f"Another command is writing to {folder}. Wait for it, or choose another folder.")
    with (_file_lock if folder.is_local else _lease)(folder / LOCK_NAME, busy):
        yield


@contextmanager
def _file_lock(file: Location, busy: UserError) -> Iterator[None]:
    os.makedirs(file.parent.path, exist_ok=True)
    try:
        held = FileLock(file.path).acquire(blocking=False)
    except Timeout:
        raise busy from None
    with held:
        yield


@contextmanager
def _lease(file: Location, busy: UserError) -> Iterator[None]:
    """S3 has no locks, so the holder keeps rewriting a file. One that stays the same is stale."""
    owner = uuid.uuid4().hex

    def read() -> bytes:
        with suppress(FileNotFoundError):
            return file.read_bytes()
        return b""

    def renew() -> None:
        file.write_bytes(f"{owner} {time.time()}".encode())

    def keep() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):
                renew()

    if first := read():
        for _ in range(4):
            time.sleep(RENEW_SECONDS)
            if read() not in (first, b""):
                raise busy
    renew()
    time.sleep(1)  # Of two that start together, the later write wins.
    if not read().startswith(owner.encode()):
        raise busy
    released = threading.Event()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        file.delete()
