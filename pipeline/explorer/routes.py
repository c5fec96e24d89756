"""The explorer's web app: its routes, and what it refuses."""

import shlex
import uuid
from collections.abc import Sequence
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from pipeline.errors import UserError
from pipeline.explorer.browsing import Browser, Json
from pipeline.explorer.templates import WEB, templates

Start = Annotated[int, Query(ge=0)]


def build_app(browser: Browser, hosts: Sequence[str], max_upload_mb: int) -> FastAPI:
    """Builds an app that answers only to `hosts`, so that another site cannot point its name at it."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(_refuse_other_sites)])
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.mount("/web", StaticFiles(directory=WEB))
    for expected in (UserError, OSError, ClientDisconnect):
        app.add_exception_handler(expected, lambda _, error: JSONResponse({"detail": str(error)}, 422))
    row_in_run = Path(ge=0, lt=len(browser.table))
    too_large = f"The file is over the limit of {max_upload_mb:,} MB: raise --max-upload-mb."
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
            "tooLarge": too_large,
        },
    )
    # One at a time, so that a screenful of pictures does not hold up a search, nor uploads fill memory.
    drawing, uploading, matching = (CapacityLimiter(1) for _ in range(3))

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
        if int(request.headers.get("content-length", 0)) > max_upload_mb << 20:
            raise HTTPException(413, too_large)
        async with uploading:
            data = bytearray()
            async for chunk in request.stream():
                data += chunk
                if len(data) > max_upload_mb << 20:
                    raise HTTPException(413, too_large)
            return await to_thread.run_sync(browser.search_file, name, bytes(data), same_size)

    @app.get("/api/duplicates")
    def duplicates(start: Start = 0) -> Json:
        return browser.duplicates(start)

    @app.get("/api/duplicates/{number}")
    def pair(number: Annotated[int, Path(ge=0)]) -> Json:
        return browser.pair(number)

    @app.get("/api/match/{row}/{other}")
    async def match(other: Annotated[int, Path(ge=0, lt=len(browser.table))], row: int = row_in_run) -> Json:
        return await to_thread.run_sync(browser.match, row, other, limiter=matching)

    return app


async def _refuse_other_sites(request: Request) -> None:
    """Any page that the user has open may send requests here. It may link to the app, and no more."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is None:  # Browsers send it only to loopback and HTTPS.
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    else:
        foreign = site not in ("same-origin", "none")
    if foreign and request.scope["path"] != "/":
        raise HTTPException(403, "The explorer answers only its own page.")
