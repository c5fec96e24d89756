"""Version 1 of the HTTP API. It may gain routes, parameters and fields, and loses none."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from pipeline.config import Unit
from pipeline.errors import UserError
from pipeline.explorer import api_schemas as schemas
from pipeline.explorer.api_partial import PartialResult
from pipeline.explorer.pictures import stored_pictures
from pipeline.explorer.service import Service
from pipeline.geometry.types import Geometry
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.exports import pair_records
from pipeline.retrieval.linking import members_of
from pipeline.retrieval.partial import refuse_with_partial
from pipeline.retrieval.query import Query as SearchQuery

Json = dict[str, Any]
MOST_MATCHES, MOST_ON_PAGE, MOST_CONDITIONS = 200, 1000, 32
Id = Annotated[str, Query(description="A shape's id. It is looked up, and never opened as a path.")]
Where = Annotated[
    list[str],
    Query(
        default_factory=list,
        max_length=MOST_CONDITIONS,
        description="A condition such as `Material=steel` or `length<40`. Repeat it for several.",
    ),
]
BINARY = {"schema": {"type": "string", "format": "binary"}}
PROBLEMS: dict[int | str, Json] = {
    status: {"model": schemas.Problem, "description": meaning}
    for status, meaning in {
        401: "The token is missing or wrong",
        404: "No shape has this id, or the list has not been made",
        422: "A parameter, a condition or the file cannot be used",
    }.items()
}


@dataclass
class Search:
    where: Where
    count: Annotated[int, Query(ge=1, le=MOST_MATCHES, description="How many matches")] = 10
    same_size: Annotated[bool, Query(description="Only shapes within 8% of the query's dimensions")] = False
    rerank: Annotated[bool, Query(description="Let each candidate's neighbours count too")] = False
    partial: Annotated[bool, Query(description="The shapes that hold it, as a body or as a piece")] = False

    def holders(self, collection: Collection, name: str, query: Geometry | int) -> Json:
        refuse_with_partial(same_size=self.same_size, rerank=self.rerank)
        return collection.search_partial(name, query, self.count, collection.where(self.where)).as_record()

    def answer(self, collection: Collection, name: str, query: SearchQuery) -> Json:
        allowed = collection.where(self.where)
        matches = collection.matcher.find_matches(query, self.count, self.same_size, self.rerank, allowed)
        return collection.result(name, matches).as_record()


@dataclass
class Paging:
    start: Annotated[int, Query(ge=0, description="How many to skip")] = 0
    count: Annotated[int, Query(ge=1, le=MOST_ON_PAGE, description="How many to give")] = 100

    @property
    def page(self) -> slice:
        return slice(self.start, self.start + self.count)


def build_router(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=PROBLEMS, generate_unique_id_function=lambda own: own.name)
    Current = Annotated[Collection, Depends(service.collection)]

    @router.get("/health", openapi_extra={"security": []})
    async def health() -> schemas.Health:
        """Says that the server is up. It needs no token, and tells nothing about the run."""
        return schemas.Health()

    @router.get("/collection", response_model=schemas.About)
    def about(collection: Current) -> Json:
        """Describes the run as it is now."""
        state = {"shapes": len(collection), "version": collection.version, "edition": collection.edition}
        return state | {"attributes": collection.attributes.table.column_names, "sources": collection.sources}

    @router.post(
        "/search",
        response_model=schemas.Result | PartialResult,
        responses={413: {"model": schemas.Problem, "description": "The file is over `--max-upload-mb`"}},
        openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}},
    )
    async def search_by_file(
        request: Request,
        name: Annotated[str, Query(max_length=1000, description="The file's name, which gives its format")],
        search: Annotated[Search, Depends()],
        units: Annotated[Unit | None, Query(description="Of a file that states none")] = None,
    ) -> Json:
        """Finds the shapes most like the file that is the body of the request."""
        upload = await service.read_upload(request, name, units)

        def answer() -> Json:
            collection = service.collection()
            if search.partial:
                return search.holders(collection, name, upload.in_mm())
            query = collection.matcher.query_of_sample(upload.surface, upload.drawn, upload.shapes)
            return search.answer(collection, name, query)

        return await service.compute(answer)

    @router.get("/search", response_model=schemas.Result | PartialResult)
    async def search_by_id(id: Id, search: Annotated[Search, Depends()]) -> Json:
        """Finds the shapes most like one of the run's, which is not among its own matches."""

        def answer() -> Json:
            collection = service.collection()
            if search.partial:
                return search.holders(collection, id, collection.require_row(id))
            return search.answer(collection, id, collection.matcher.query_of_row(collection.require_row(id)))

        return await service.compute(answer)

    @router.get("/shapes", response_model=schemas.Shapes)
    def shapes(collection: Current, where: Where, paging: Annotated[Paging, Depends()]) -> Json:
        """Lists the shapes that meet the conditions. `where=group=3` gives a group's members."""
        rows = collection.rows_where(where)
        return {
            "total": len(rows),
            "edition": collection.edition,
            "shapes": collection.facts(rows[paging.page]),
        }

    @router.get("/shape", response_model=schemas.Shape)
    def shape(collection: Current, id: Id) -> Json:
        """Gives a shape's facts."""
        return collection.facts([collection.require_row(id)])[0]

    @router.get(
        "/shape/picture", response_class=Response, responses={200: {"content": {"image/webp": BINARY}}}
    )
    async def picture(
        collection: Current,
        id: Id,
        side: Annotated[int, Query(ge=32, le=1024, description="In pixels")] = 256,
    ) -> Response:
        """Draws a shape, on a clear background."""

        def draw() -> bytes:
            return next(
                stored_pictures(collection.geometry_store, np.array([collection.require_row(id)]), side)
            )

        return Response(await service.compute(draw), media_type="image/webp")

    @router.get(
        "/shape/mesh",
        response_class=Response,
        responses={200: {"content": {"application/octet-stream": BINARY}}},
    )
    async def mesh(collection: Current, id: Id, format: Literal["ply", "stl", "obj"] = "ply") -> Response:
        """Gives a shape's triangles or points, in mm and where its file has them."""
        content = await service.compute(_exported, collection, id, format)
        headers = {"Content-Disposition": f'attachment; filename="shape.{format}"'}
        return Response(content, headers=headers, media_type="application/octet-stream")

    @router.get("/groups", response_model=schemas.Groups)
    def groups(collection: Current, where: Where) -> Json:
        """Lists the groups, counting only the shapes that meet the conditions."""
        rows, ids, listed = collection.rows_where(where), collection.run.table["id"], []
        for number, members in enumerate(members_of(collection.group_numbers[rows])):
            if len(members):
                own = collection.descriptors[rows[members]]
                typical = ids[rows[members[(own @ own.sum(axis=0)).argmax()]]].as_py()
                listed.append({"group": number, "size": len(members), "typical": typical})
        return {"total": len(listed), "edition": collection.edition, "groups": listed}

    @router.get("/duplicates", response_model=schemas.Duplicates)
    def duplicates(collection: Current, where: Where, paging: Annotated[Paging, Depends()]) -> Json:
        """Lists the pairs of which both shapes meet the conditions. Every sync keeps them up to date."""
        if (saved := collection.saved_pairs) is None:
            raise HTTPException(
                404, "The run's duplicates have not been found yet: run `shapecluster duplicates`."
            )
        pairs = saved.pairs
        if (allowed := collection.where(where)) is not None:
            pairs = [pair for pair in pairs if allowed[pair.row_a] and allowed[pair.row_b]]
        page = list(pair_records(collection.knowledge, pairs[paging.page]))
        return {"total": len(pairs), "edition": collection.edition, "pairs": page} | vars(saved.options)

    return router


def _exported(collection: Collection, id: str, format: str) -> Any:
    import trimesh

    row = collection.require_row(id)
    surface, frame = collection.surface(row), collection.table.slice(row, 1).to_pylist()[0]
    if surface.graph or (surface.is_cloud and format != "ply"):
        raise UserError(f"{id} has no triangles. The points of a cloud come as format=ply.")
    vertices = surface.vertices * np.float64(frame["size"]) + frame["centre"]
    shape = (
        trimesh.PointCloud(vertices)
        if surface.is_cloud
        else trimesh.Trimesh(vertices, surface.faces, process=False)
    )
    return shape.export(file_type=format)
