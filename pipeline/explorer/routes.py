"""The explorer's web app: its routes, and what it refuses."""

import shlex
import uuid
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from pipeline.explorer.browsing import Browser, Json
from pipeline.explorer.service import Service
from pipeline.explorer.templates import WEB, templates

Start = Annotated[int, Query(ge=0)]


def add_routes(app: FastAPI, service: Service) -> None:
    browser, max_upload_mb = Browser(service.collection()), service.max_upload_mb
    service.warm_ups += [lambda _: browser.map, lambda _: browser.critical_points(0)]
    app.mount("/web", StaticFiles(directory=WEB))
    row_in_run = Path(ge=0, lt=len(browser.table))
    page = templates.get_template("app.html").render(
        name=browser.collection.run.location.name,
        run=shlex.quote(browser.collection.run.location.uri),
        count=len(browser.table),
        collection={
            "edition": uuid.uuid4().hex[:8],
            "groups": browser.group_summaries(),
            "count": len(browser.table),
            "matches": browser.collection.run.plan.spec.matches_points,
            "regrouped": browser.regrouped,
            "maxUploadMb": max_upload_mb,
            "tooLarge": service.too_large,
        },
    )
    # One at a time, so that a screenful of pictures does not hold up a search.
    drawing, matching = CapacityLimiter(1), CapacityLimiter(1)

    @app.get("/")
    def home() -> Response:
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    @app.get("/api/map")
    def whole_map() -> Response:
        return JSONResponse(browser.map)

    @app.get("/api/shapes")
    def shapes(
        group: int | None = None, name: Annotated[str, Query(max_length=500)] = "", start: Start = 0
    ) -> Json:
        return browser.shapes(group, name, start)

    @app.get("/api/shapes/{row}")
    def shape(row: int = row_in_run) -> Json:
        return browser.shape(row)

    @app.get("/api/shapes/{row}/picture")
    async def picture(row: int = row_in_run) -> Response:
        webp = await to_thread.run_sync(browser.picture, row, limiter=drawing)
        return Response(webp, media_type="image/webp", headers={"Cache-Control": "private, max-age=86400"})

    @app.get("/api/shapes/{row}/scene")
    def scene(row: int = row_in_run) -> Json:
        return browser.scene(row)

    @app.get("/api/shapes/{row}/critical")
    def critical_points(row: int = row_in_run) -> Json:
        return browser.critical_points(row)

    @app.get("/api/shapes/{row}/similar")
    def similar(row: int = row_in_run, same_size: bool = False) -> Json:
        return browser.similar(row, same_size)

    @app.post("/api/search")
    async def search(request: Request, name: str, same_size: bool = False) -> Json:
        return await service.compute(browser.search_file, await service.read_upload(request, name), same_size)

    @app.get("/api/duplicates")
    def duplicates(start: Start = 0) -> Json:
        return browser.duplicates(start)

    @app.get("/api/duplicates/{number}")
    def pair(number: Annotated[int, Path(ge=0)]) -> Json:
        return browser.pair(number)

    @app.get("/api/match/{row}/{other}")
    async def match(other: Annotated[int, Path(ge=0, lt=len(browser.table))], row: int = row_in_run) -> Json:
        return await to_thread.run_sync(browser.match, row, other, limiter=matching)
