"""The view "Search inside": a part or a piece that is picked on it, and the shapes that hold it."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query
from scipy.spatial import cKDTree

from pipeline.errors import UserError
from pipeline.explorer.browsing import Json
from pipeline.explorer.scenes import for_display
from pipeline.explorer.service import Service
from pipeline.explorer.subdivision import subdivided
from pipeline.explorer.subjects import Stored, Subject
from pipeline.explorer.workbench import Workbench
from pipeline.geometry.cutting import depths, within_balls
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.types import Geometry
from pipeline.retrieval.partial.results import PartialMatch, PartialResult

MATCHES, SEARCHES_KEPT = 24, 16
MOST_BALLS, SMALLEST, LARGEST = 32, 0.01, 4.0  # Radii are in those of the scene.
MORE_FACES = 24_000
STEEL, ORANGE = np.array([(158, 175, 199), (250, 110, 20)])
FADE = 0.01  # The width of the highlight's border, in radii of the scene.


class Asked:
    """What a request searches for. Each `pick` is a ball in the subject's scene: "x,y,z,radius"."""

    def __init__(
        self,
        pick: Annotated[list[str], Query(default_factory=list, max_length=MOST_BALLS)],
        where: Annotated[list[str], Query(default_factory=list)],
        id: str | None = None,
        upload: str | None = None,
    ) -> None:
        self.key = id, upload, tuple(pick), tuple(where)


def add_inside(api: APIRouter, workbench: Workbench, service: Service) -> None:
    @lru_cache(SEARCHES_KEPT)
    def search(
        edition: str, id: str | None, upload: str | None, pick: tuple[str, ...], where: tuple[str, ...]
    ) -> PartialResult:
        subject = workbench.subject(id, upload)
        allowed = subject.browser.allowed(where)
        if isinstance(subject, Stored):
            allowed[subject.row] = False
        return subject.collection.search_partial("The piece", _query(subject, pick), MATCHES, allowed)

    def holders(asked: Asked) -> tuple[Subject, PartialResult]:
        subject = workbench.subject(*asked.key[:2])
        return subject, search(subject.collection.edition, *asked.key)

    @api.get("/inside/piece")
    async def piece(asked: Annotated[Asked, Depends()]) -> Json:
        return await service.compute(lambda: _picked(workbench.subject(*asked.key[:2]), asked.key[2]))

    @api.get("/inside/holders")
    async def listing(asked: Annotated[Asked, Depends()]) -> Json:
        def answer() -> Json:
            subject, result = holders(asked)
            shapes = subject.browser.shapes(
                [subject.collection.require_row(one.id) for one in result.matches]
            )
            fields = ("verdict", "body", "count", "covered", "gap")
            matches = [
                shape | {name: getattr(match, name) for name in fields}
                for match, shape in zip(result.matches, shapes)
            ]
            return {"verdict": result.verdict, "matches": matches}

        return await service.compute(answer)

    @api.get("/inside/holder")
    async def holder(other: str, asked: Annotated[Asked, Depends()]) -> Json:
        def answer() -> Json:
            subject, result = holders(asked)
            if (match := next((match for match in result.matches if match.id == other), None)) is None:
                raise UserError(f"{other} is not among the shapes that hold it.")
            shape = Stored(subject.browser, subject.collection.require_row(other))
            return _highlighted(shape, _query(subject, asked.key[2]), match, result.tolerance)

        return await service.compute(answer)


def _balls(subject: Subject, pick: tuple[str, ...]) -> np.ndarray:
    """Returns the (k, 4) centres and radii in the subject's unit frame."""
    try:
        balls = np.array([text.split(",") for text in pick], float).reshape(len(pick), 4)
    except ValueError:
        balls = np.full((1, 4), np.nan)
    if not ((np.abs(balls) <= LARGEST).all() and (balls[:, 3] >= SMALLEST).all()):
        raise UserError("That is not a piece of this shape: clear it, and pick again.")
    return np.column_stack([subject.stage.undo(balls[:, :3]), balls[:, 3] * subject.stage.radius])


def _query(subject: Subject, pick: tuple[str, ...]) -> Geometry:
    shape, size, centre = subject.part
    shape = replace(shape, vertices=shape.vertices.astype(float))
    if pick and shape.graph is None:
        shape = within_balls(shape, _balls(subject, pick))
    if len(shape.vertices) == 0:
        raise UserError("The piece holds none of the surface: make it larger.")
    return replace(shape, vertices=shape.vertices * size + centre, unit_mm=1.0)


def _picked(subject: Subject, pick: tuple[str, ...]) -> Json:
    if not pick or subject.part.geometry.graph is not None:
        return subject.scene()
    balls, fade = _balls(subject, pick), FADE * subject.stage.radius
    return _painted(subject, lambda points: (depths(points, balls) / fade + 0.5).clip(0, 1), MORE_FACES)


def _highlighted(shape: Stored, query: Geometry, match: PartialMatch, tolerance: float) -> Json:
    """Colours the shape wherever one of the query's occurrences lies on it."""
    surface, (_, size, centre) = Surface(for_display(query)), shape.part
    near = tolerance + (surface.spacing * surface.radius if surface.is_cloud else 0)
    inverses = np.linalg.inv(np.array([one.transform for one in match.occurrences]) @ surface.to_mm)
    centres, reach = np.linalg.inv(inverses)[:, :3, 3], lengths(surface.corners).max() * surface.radius

    def nearness(points: np.ndarray) -> np.ndarray:
        points, values = points * size + centre, np.zeros(len(points))
        for inverse, some in zip(inverses, cKDTree(points).query_ball_point(centres, reach + 2 * near)):
            distances = lengths(surface.offsets(moved(points[some], inverse))) * surface.radius
            values[some] = np.maximum(values[some], (2 - distances / near).clip(0, 1))
        return values

    return _painted(shape, nearness, 0 if match.verdict in ("copy", "body") else MORE_FACES)


def _painted(subject: Subject, value_at: Callable[[np.ndarray], np.ndarray], more_faces: int) -> Json:
    shape = for_display(subject.part.geometry)
    shape = replace(shape, vertices=shape.vertices.astype(float))
    fine, values = subdivided(shape, value_at, more_faces)
    colours = STEEL + values[:, None] * (ORANGE - STEEL)
    return subject.stage.drawing(fine, colours, outlined=shape) | subject.facts() | {"seeThrough": True}
