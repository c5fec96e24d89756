"""Runs the readers in a child process, so that one that crashes or hangs costs a single file."""

import os
import signal
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing

from pipeline.child import IDLE_BETWEEN_QUERIES, Child, Died, Send, end_after, shared_child
from pipeline.config import PrepareSettings
from pipeline.formats.readers import read_file
from pipeline.formats.sources import Entry
from pipeline.formats.walking import Outcome, Summarise, Walker
from pipeline.geometry.faults import MissingPiece
from pipeline.geometry.types import Geometry
from pipeline.storage import Location


class Guard(Child):
    def outcomes(
        self,
        source: Location,
        entries: Sequence[Entry],
        settings: PrepareSettings,
        summarise: Summarise,
        settled: Sequence[str] = (),
    ) -> Iterator[tuple[Entry, Outcome]]:
        """Yields the outcome of every file in the entries, except members whose ids are in `settled`."""
        known, index = set(settled), 0
        while index < len(entries):
            messages = self.messages(_walk, source, entries[index:], settings, summarise, known)
            with closing(messages):
                for outcome in _until_death(messages, settings):
                    yield entries[index], outcome
                    known.add(outcome.id)
                    index += outcome.id == entries[index].id


def read_guarded(
    path: str | os.PathLike[str] | Location,
    settings: PrepareSettings,
    meanwhile: Callable[[], object] | None = None,
) -> Geometry:
    """Runs `read_file` in a child process, within `read_seconds`. `meanwhile` runs here while it reads."""
    file, child = Location.of(path), shared_child(IDLE_BETWEEN_QUERIES)
    try:
        return child.call(settings.read_seconds, read_file, file, settings, meanwhile=meanwhile)
    except Died as death:
        raise MissingPiece(f"{file}: {cause_of(death, settings)}") from None


def cause_of(death: Died, settings: PrepareSettings) -> str:
    if death.timed_out:
        return f"it takes over {settings.read_seconds:g} s to read: raise read_seconds"
    return f"its reader crashed ({death}): it is damaged, or too large for this machine's memory"


def _until_death(messages: Iterator[str | Outcome], settings: PrepareSettings) -> Iterator[Outcome]:
    """Yields the child's outcomes. If the child dies, the file that it was reading is rejected."""
    begun: list[str] = []
    try:
        for message in messages:
            if isinstance(message, str):
                begun.append(message)
            else:
                begun.pop()
                yield message
    except Died as death:
        if begun:
            yield Outcome(begun[-1], "rejected", cause_of(death, settings), may_pass=True)
        elif -death.code not in (signal.SIGKILL, signal.SIGTERM, signal.SIGALRM):
            raise RuntimeError(f"The process that reads files ended ({death}).") from None


def _walk(
    send: Send,
    source: Location,
    entries: Sequence[Entry],
    settings: PrepareSettings,
    summarise: Summarise,
    settled: Collection[str],
) -> None:
    def tell(news: str | Outcome | None) -> None:
        if news is not None:
            send(news)
        end_after(settings.read_seconds)

    Walker(source, settings, summarise, settled, begin=tell, emit=tell).walk(entries)
