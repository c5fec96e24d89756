"""The routes of the explorer's own page. They may change with it; programs use those under /api/v1."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, StringConstraints

from pipeline.explorer.browsing import Json
from pipeline.explorer.consolidating import Decision, Listing
from pipeline.explorer.export import decisions_csv, decisions_page
from pipeline.explorer.inside import add_inside
from pipeline.explorer.labelling import Pile
from pipeline.explorer.service import Service
from pipeline.explorer.subjects import Stored, Subject
from pipeline.explorer.templates import WEB, templates
from pipeline.explorer.workbench import Workbench, row_of_key
from pipeline.retrieval.decisions.journal import Conflict
from pipeline.retrieval.decisions.labels import CLASSES, classes_csv

Start = Annotated[int, Query(ge=0)]
Count = Annotated[int, Query(ge=1, le=1000)]
Key = Annotated[int, Query(ge=0, lt=2**63)]
Where = Annotated[list[str], Query(default_factory=list)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]


class Labels(BaseModel):
    by: Name
    labels: dict[str, Name] = Field(max_length=1000)


class GroupName(BaseModel):
    by: Name
    group: int
    name: Name
    seen: str


class SetQuery(Listing):
    members: int = Field(50, ge=2)


def add_routes(app: FastAPI, service: Service) -> None:
    workbench, api = Workbench(service), APIRouter(prefix="/api")
    app.mount("/web", StaticFiles(directory=WEB))

    @app.get("/")
    def home() -> Response:
        name = service.collection().run.location.name
        page = templates.get_template("app.html").render(name=name, state=workbench.state())
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    _add_browsing(api, workbench)
    _add_searching(api, workbench, service)
    add_inside(api, workbench, service)
    _add_consolidating(api, workbench)
    _add_classifying(api, workbench)
    app.include_router(api)


def _add_browsing(api: APIRouter, workbench: Workbench) -> None:
    drawing = CapacityLimiter(1)  # So that a screenful of pictures does not hold up a search.

    @api.get("/stamps")
    def stamps() -> Json:
        return workbench.stamps()

    @api.get("/state")
    def state() -> Json:
        return workbench.state()

    @api.get("/map")
    def whole_map(where: Where) -> Response:
        return JSONResponse(workbench.map(where))

    @api.get("/shape")
    def shape(key: Key) -> Json:
        browser = workbench.views().browser
        return browser.shapes([row_of_key(browser.collection, key)])[0]

    @api.get("/picture")
    async def picture(key: Key) -> Response:
        webp = await to_thread.run_sync(workbench.picture, key, limiter=drawing)
        return Response(webp, media_type="image/webp", headers={"Cache-Control": "private, max-age=86400"})

    @api.get("/named")
    def named(where: Where, name: Annotated[str, Query(max_length=1000)] = "", start: Start = 0) -> Json:
        return workbench.views().browser.named(name, where, start)

    @api.get("/groups")
    def groups(where: Where) -> Json:
        return workbench.views().browser.groups(where)

    @api.get("/members")
    def members(where: Where, group: int | None = None, part: str | None = None, start: Start = 0) -> Json:
        return workbench.views().browser.members(group, part, where, start)

    @api.post("/names")
    def name_group(given: GroupName) -> None:
        with _recording():
            workbench.name_group(given.by, given.group, given.name, given.seen)


def _add_searching(api: APIRouter, workbench: Workbench, service: Service) -> None:
    def subject_of(id: str | None = None, upload: str | None = None) -> Subject:
        return workbench.subject(id, upload)

    given = Depends(subject_of)
    matching = CapacityLimiter(1)

    def stored(subject: Subject, id: str) -> Stored:
        return Stored(subject.browser, subject.collection.require_row(id))

    @api.post("/uploads")
    async def upload(request: Request, name: str, units: str | None = None) -> Json:
        return {"upload": workbench.keep(await service.read_upload(request, name, units))}

    @api.get("/scene")
    async def scene(subject: Subject = given) -> Json:
        return await service.compute(subject.scene)

    @api.get("/critical")
    async def critical_points(subject: Subject = given) -> Json:
        return await service.compute(subject.critical_points)

    @api.get("/similar")
    async def similar(
        where: Where, count: Count = 12, same_size: bool = False, subject: Subject = given
    ) -> Json:
        return await service.compute(subject.similar, count, same_size, where)

    @api.get("/comparison")
    async def comparison(other: str, fitted: bool | None = None, subject: Subject = given) -> Json:
        def compare() -> Json:
            second, consolidator = stored(subject, other), workbench.views().consolidator
            # The run may have changed since the subject was looked up, and its rows with it.
            if isinstance(subject, Stored) and consolidator.collection is subject.collection:
                return subject.comparison(second, fitted, consolidator.overlay(subject.row, second.row))
            return subject.comparison(second, fitted, None)

        return await service.compute(compare)

    @api.get("/match")
    async def match(other: str, subject: Subject = given) -> Json:
        return await to_thread.run_sync(
            lambda: subject.correspondence(stored(subject, other)), limiter=matching
        )


def _add_consolidating(api: APIRouter, workbench: Workbench) -> None:
    @api.get("/sets")
    def sets(listing: Annotated[Listing, Query()]) -> Json:
        return workbench.views().consolidator.page(listing)

    @api.get("/set")
    def one_set(listing: Annotated[SetQuery, Query()]) -> Json | None:
        return workbench.views().consolidator.detail(listing, listing.members)

    @api.post("/decisions")
    def decide(decision: Decision) -> None:
        with _recording():
            workbench.views().consolidator.decide(decision)

    @api.get("/decisions.html")
    def page(listing: Annotated[Listing, Query()]) -> Response:
        return _download("decisions.html", decisions_page(workbench.views().consolidator, listing).encode())

    @api.get("/decisions.csv")
    def sheet(listing: Annotated[Listing, Query()]) -> Response:
        return _download("decisions.csv", decisions_csv(workbench.views().consolidator, listing))


def _add_classifying(api: APIRouter, workbench: Workbench) -> None:
    @api.get("/classes")
    def classes() -> Json:
        return workbench.views().labeller.summary()

    @api.get("/pile")
    def pile(pile: Pile, count: Count, name: str = "") -> Json:
        return workbench.views().labeller.pile(pile, name, count)

    @api.post("/labels")
    def label(given: Labels) -> None:
        with _recording():
            workbench.views().labeller.label(given.by, given.labels)

    @api.get(f"/{CLASSES}")
    def sheet() -> Response:
        browser, _, labeller = workbench.views()
        return _download(CLASSES, classes_csv(browser.collection, labeller.classification()))


@contextmanager
def _recording() -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        raise HTTPException(409, str(conflict)) from None
    except OSError as error:
        raise HTTPException(503, f"That could not be saved in the run's folder: {error}") from None


def _download(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(content, media_type=f"text/{name.rpartition('.')[2]}", headers=headers)
