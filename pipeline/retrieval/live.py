"""Follows a run while other commands change it."""

import time
from threading import Lock

from pipeline.retrieval.collection import Collection, edition_of
from pipeline.runs.run import Run, stored_version

SECONDS_BETWEEN_LOOKS_IN_S3 = 2.0


class Live:
    def __init__(self, collection: Collection) -> None:
        self._collection, self._lock, self._looked = collection, Lock(), time.monotonic()

    def current(self) -> Collection:
        """Returns the run as it is now. That is the same object for as long as nothing changes."""
        with self._lock:
            run = self._collection.run
            if run.location.is_local or time.monotonic() - self._looked > SECONDS_BETWEEN_LOOKS_IN_S3:
                version, self._looked = stored_version(run.location), time.monotonic()
                if edition_of(run.location, version) != self._collection.edition:
                    self._collection = Collection(run if version == run.version else _reopened(run))
            return self._collection


def _reopened(run: Run) -> Run:
    fresh = Run.open(run.location)
    if fresh.record == run.record and "model" in vars(run):
        fresh.model = run.model
    return fresh
