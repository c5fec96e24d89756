"""What the app works on: the run as it is now, what people have said of it, and the files they dropped."""

import secrets
import shlex
from collections import OrderedDict
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

import numpy as np
from fastapi import HTTPException

from pipeline.explorer.browsing import Browser, Json
from pipeline.explorer.consolidating import Consolidator
from pipeline.explorer.labelling import Labeller
from pipeline.explorer.overview import colouring, map_positions, shuffled_rows
from pipeline.explorer.pictures import stored_pictures
from pipeline.explorer.service import Service
from pipeline.explorer.subjects import Dropped, Stored, Subject
from pipeline.explorer.uploads import Upload
from pipeline.formats.readers import READERS
from pipeline.retrieval.collection import Collection, UnknownShape
from pipeline.retrieval.decisions import group_names, labels, reviews
from pipeline.retrieval.decisions.journal import Journal
from pipeline.runs.run import Run

PICTURE_SIDE = 160
PICTURES_KEPT = 10_000  # about 4 kB each
UPLOADS_KEPT, VERTICES_KEPT = 16, 5_000_000
MAX_ON_MAP = 250_000


class Views(NamedTuple):
    """Of one state of the run."""

    browser: Browser
    consolidator: Consolidator
    labeller: Labeller


class Workbench:
    def __init__(self, service: Service) -> None:
        self._service, run = service, service.collection().run.location
        self._journals = {
            topic: Journal(run, topic) for topic in (labels.TOPIC, reviews.TOPIC, group_names.TOPIC)
        }
        self._views_of, self._layout_of = lru_cache(1)(self._views), lru_cache(1)(_layout)
        self._laying_out, self._keeping = Lock(), Lock()
        self._uploads, self._pictures = OrderedDict[str, Upload](), OrderedDict[str, bytes]()
        # Browsers keep pictures, and another run may be served at this address tomorrow.
        self._instance = secrets.token_hex(4)
        service.warm_ups += [
            lambda _: self.map([]),
            lambda _: self.views().browser.groups([]),
            lambda _: Stored(self.views().browser, 0).critical_points(),
        ]

    def views(self) -> Views:
        return self._views_of(self._service.collection())

    def stamps(self) -> Json:
        """Returns values that change whenever the run, or what is said of it, does. The page polls them."""
        collection = self._service.collection()
        counts = {topic: len(journal.entries()) for topic, journal in self._journals.items()}
        return {"edition": f"{self._instance}-{collection.edition}"} | counts

    def state(self) -> Json:
        stamps, browser = self.stamps(), self.views().browser
        collection, run = browser.collection, browser.collection.run
        return {
            "stamps": stamps,
            "version": f"{self._instance}-{collection.version}",
            "run": shlex.quote(run.location.uri),
            "count": len(collection),
            "names": group_names.group_names(collection, self._journals[group_names.TOPIC].entries()),
            "conditions": browser.conditions,
            "matches": run.plan.spec.matches_points,
            "units": run.preprocessing.units,
            "suffixes": list(READERS),
            "maxUploadMb": self._service.max_upload_mb,
            "tooLarge": self._service.too_large,
        }

    def name_group(self, by: str, group: int, name: str, seen: str) -> None:
        journal = self._journals[group_names.TOPIC]
        group_names.name_group(self._service.collection(), journal, by, group, name, seen)

    def map(self, where: list[str]) -> Json:
        browser, _, labeller = self.views()
        with self._laying_out:
            rows, positions = self._layout_of(browser.collection.run)
        data = browser.overview.map_data(rows, positions)
        if (found := labeller.classification()).names:
            data["colourings"]["class"] = colouring(found.names, found.result.classes[rows])
        return data | {"allowed": browser.allowed(where)[rows].astype(int).tolist() if where else None}

    def keep(self, upload: Upload) -> str:
        """Holds a file that has been read, so that filters and comparisons need not read it again."""
        with self._keeping:
            self._uploads[token := secrets.token_urlsafe()] = upload
            sizes = [len(kept.surface.vertices) for kept in self._uploads.values()]
            while len(sizes) > UPLOADS_KEPT or sum(sizes[:-1]) > VERTICES_KEPT:
                self._uploads.popitem(last=False)
                sizes.pop(0)
        return token

    def subject(self, id: str | None, upload: str | None) -> Subject:
        browser = self.views().browser
        if upload is None:
            return Stored(browser, browser.collection.require_row(id or ""))
        if (found := self._uploads.get(upload)) is None:
            raise HTTPException(410, "The server no longer holds that file: send it again.")
        return Dropped(browser, found)

    def picture(self, key: int) -> bytes:
        """Call it from one thread at a time."""
        collection = self._service.collection()
        row = row_of_key(collection, key)
        if (content := collection.table["hash"][row].as_py()) not in self._pictures:
            drawn = stored_pictures(collection.geometry_store, np.array([row]), PICTURE_SIDE)
            self._pictures[content] = next(drawn)
            if len(self._pictures) > PICTURES_KEPT:
                self._pictures.popitem(last=False)
        return self._pictures[content]

    def _views(self, collection: Collection) -> Views:
        browser = Browser(collection)
        consolidator = Consolidator(browser, self._journals[reviews.TOPIC])
        return Views(browser, consolidator, Labeller(browser, self._journals[labels.TOPIC]))


def row_of_key(collection: Collection, key: int) -> int:
    if (row := int(collection.rows_of_keys([key])[0])) < 0:
        raise UnknownShape("That shape is no longer in the run.")
    return row


def _layout(run: Run) -> tuple[np.ndarray, np.ndarray]:
    rows = shuffled_rows(len(run.table))[:MAX_ON_MAP]
    return rows, map_positions(run.descriptors[rows])
