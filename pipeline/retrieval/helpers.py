"""Processes that take a share of a search's comparisons. Threads could not, as those hold Python's lock."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from pipeline.child import Child, Died
from pipeline.errors import UserError
from pipeline.retrieval.boxes import Boxes
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.measures import Measures
from pipeline.runs.run import Run
from pipeline.storage import Location

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
LEAST_SHARE = 2


class Helpers:
    """A search takes those that are idle, and never waits for one."""

    def __init__(self, count: int) -> None:
        self._children = [Child() for _ in range(count)]
        self._idle = list(self._children)

    def share(
        self,
        items: Sequence[Item],
        measures: Measures,
        here: Callable[[Sequence[Item]], Outcome],
        there: Callable[[Measures, Sequence[Item]], Outcome],
    ) -> list[Outcome]:
        """Deals the items out, and returns the outcome of each share. `there` is `here` for a helper."""
        taken: list[Child] = []
        with suppress(IndexError):
            while LEAST_SHARE * (len(taken) + 2) <= len(items):
                taken.append(self._idle.pop())
        store, shares = measures.geometry_store, len(taken) + 1
        outcomes: dict[int, Outcome] = {}

        def work(share: int) -> None:
            """Starts this share in its helper, and meanwhile the ones after it. The last is done here."""
            if share == len(taken):
                outcomes[share] = here(items[share::shares])
                return
            arguments = store.run.location, store.version, there, items[share::shares]
            with suppress(Died, UserError, OSError):
                outcomes[share] = taken[share].call(0, _help, *arguments, meanwhile=lambda: work(share + 1))

        try:
            work(0)
        finally:
            self._idle += taken
        # What a helper could not do is done here, where a real fault then shows.
        return [outcomes[own] if own in outcomes else here(items[own::shares]) for own in range(shares)]

    def close(self) -> None:
        for child in self._children:
            child.close()


def _help(
    run: Location, version: int, there: Callable[[Measures, Sequence[Item]], Outcome], items: Sequence[Item]
) -> Outcome:
    return there(_measures(run, version), items)


@lru_cache(maxsize=1)
def _measures(run: Location, version: int) -> Measures:
    geometry_store = GeometryStore(Run.open(run), version)
    return Measures(geometry_store, Boxes(geometry_store))
