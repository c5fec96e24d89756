"""What all of the server's routes share: the run as it is now, the readers of uploads, and the cores."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

import anyio
from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Request
from joblib import cpu_count

from pipeline.config import PrepareSettings
from pipeline.datasets.intake import SLOWNESS
from pipeline.errors import UserError
from pipeline.explorer.uploads import Upload, Uploads
from pipeline.formats.readers import suffix_of
from pipeline.geometry.modality import modality_of
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.helpers import Helpers
from pipeline.retrieval.live import Live

Result = TypeVar("Result")
# CAD files, packed ones and large ones may take minutes, so they have readers of their own.
QUICK_READERS, SLOW_READERS = 4, 4
MOST_HELPERS = 3
QUICK_BYTES = 8 << 20
SILENT_SECONDS = 60  # An upload that sends nothing for this long is given up.
TETRAHEDRON = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


class Service:
    def __init__(self, collection: Collection, max_upload_mb: int) -> None:
        self.max_upload_mb, self.uploads = max_upload_mb, Uploads()
        self.too_large = f"The file is over the limit of {max_upload_mb:,} MB: raise --max-upload-mb."
        # Each does, in the background, what would slow the first request on a new state of the run.
        self.warm_ups: list[Callable[[Collection], object]] = [self._search_once]
        self._live, self._warmed = Live(collection), ""
        self._background, self._is_closed = ThreadPoolExecutor(1), False
        self._quick, self._slow = CapacityLimiter(QUICK_READERS), CapacityLimiter(SLOW_READERS)
        # More threads than cores, so that a few long searches do not hold up the short ones.
        self._cores = CapacityLimiter(max(4, min(cpu_count(), 16)))
        self._helpers = Helpers(min(cpu_count() - 1, MOST_HELPERS))

    def collection(self) -> Collection:
        """Returns the run as it is now. Call it once for each request, and not on the event loop."""
        collection = self._live.current()
        if collection.edition != self._warmed and not self._is_closed:
            self._warmed, collection.matcher.helpers = collection.edition, self._helpers
            self._background.submit(self._warm_up, collection)
        return collection

    async def compute(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await to_thread.run_sync(function, *arguments, limiter=self._cores)

    async def read_upload(self, request: Request, name: str, units: str | None = None) -> Upload:
        """Reads the request's body as a file of that name. A slow sender holds no reader."""
        limit = self.max_upload_mb << 20
        if int(request.headers.get("content-length", 0)) > limit:
            raise HTTPException(413, self.too_large)
        with SpooledTemporaryFile(QUICK_BYTES) as body:
            try:
                with anyio.fail_after(SILENT_SECONDS) as patience:
                    async for chunk in request.stream():
                        patience.deadline = anyio.current_time() + SILENT_SECONDS
                        if body.tell() + len(chunk) > limit:
                            raise HTTPException(413, self.too_large)
                        body.write(chunk)
            except TimeoutError:
                raise HTTPException(408, f"The upload sent nothing for {SILENT_SECONDS} s.") from None
            is_slow = suffix_of(name) in SLOWNESS or body.tell() > QUICK_BYTES
            readers = self._slow if is_slow else self._quick
            return await to_thread.run_sync(self._read, name, body, units, limiter=readers)

    def close(self) -> None:
        self._is_closed = True
        self._background.shutdown(cancel_futures=True)  # Python can crash if it exits inside torch.
        self.uploads.close()
        self._helpers.close()

    def _read(self, name: str, body: IO[bytes], units: str | None) -> Upload:
        run = self.collection().run
        settings = run.preprocessing
        settings = PrepareSettings.checked(settings.model_dump() | {"units": units or settings.units})
        body.seek(0)
        upload = self.uploads.read(name, body.read(), settings, run.model.operators)
        run.model.modality.require(modality_of(upload.geometry))
        return upload

    def _warm_up(self, collection: Collection) -> None:
        """A fault is left for the request that meets it to report."""
        for step in self.warm_ups:
            if collection.edition == self._warmed and not self._is_closed:
                with suppress(UserError, OSError):
                    step(collection)

    def _search_once(self, collection: Collection) -> None:
        collection.search([0])
        collection.row_of("")
        model = collection.run.model
        upload = self.uploads.read("first.obj", TETRAHEDRON, model.preprocessing, model.operators)
        collection.matcher.query_of_sample(upload.surface, upload.drawn, upload.shapes)
