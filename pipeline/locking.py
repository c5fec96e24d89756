"""One writer at a time for a run or a data set."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from filelock import FileLock, Timeout

from pipeline.errors import UserError
from pipeline.storage import Location

LOCK_NAME = ".lock"
RENEW_SECONDS, RENEWALS_MISSED = 3.0, 4


class LeaseLost(UserError):
    """This command stalled for so long that another took its folder over."""


@contextmanager
def sole_writer(folder: Location) -> Iterator[Location]:
    """Refuses at once if another process is writing to `folder`. A killed one holds nothing.

    Write through the location that this yields: in S3, it refuses once the lease has been taken over.
    """
    busy = UserError(f"Another command is writing to {folder}. Wait for it, or choose another folder.")
    with (_file_lock if folder.is_local else _lease)(folder, busy) as held:
        yield held


@contextmanager
def _file_lock(folder: Location, busy: UserError) -> Iterator[Location]:
    os.makedirs(folder.path, exist_ok=True)
    try:
        held = FileLock((folder / LOCK_NAME).path).acquire(blocking=False)
    except Timeout:
        raise busy from None
    with held:
        yield folder


@contextmanager
def _lease(folder: Location, busy: UserError) -> Iterator[Location]:
    """Holds a folder in S3, which has no locks, by rewriting a file. A file that stays the same is stale."""
    file, owner = folder / LOCK_NAME, uuid.uuid4().hex.encode()
    held = replace(folder, fence=partial(_require_owner, file, owner))

    def renew(through: Location) -> None:
        (through / LOCK_NAME).post(b"%s %f" % (owner, time.time()))

    def keep() -> None:
        with suppress(LeaseLost):
            while not released.wait(RENEW_SECONDS):
                with suppress(OSError):
                    renew(held)

    if first := _read(file):
        for _ in range(RENEWALS_MISSED):
            time.sleep(RENEW_SECONDS)
            if _read(file) not in (first, b""):
                raise busy
    renew(folder)
    time.sleep(1)  # Of two that start together, the later write wins.
    if not _read(file).startswith(owner):
        raise busy
    released = threading.Event()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield held
    finally:
        released.set()
        keeper.join()
        with suppress(LeaseLost):
            (held / LOCK_NAME).delete()


def _require_owner(file: Location, owner: bytes) -> None:
    if not _read(file).startswith(owner):
        raise LeaseLost(f"Another command took {file.parent} over while this one stalled, so this one stops.")


def _read(file: Location) -> bytes:
    """Reads the lease, and tries twice because a read fails if the file is replaced between its requests."""
    with suppress(OSError):
        return file.read_bytes()
    with suppress(FileNotFoundError):
        return file.read_bytes()
    return b""
