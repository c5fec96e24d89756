"""Flattens a tree of placed meshes, as glTF, 3MF and CAD files hold, into one geometry."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.geometry.cleaning import require_known_vertices
from pipeline.geometry.faults import UnreadableShape, require_face_count
from pipeline.geometry.types import Body, Geometry

Placed = tuple[Hashable, np.ndarray]  # A node's key, and one 4 x 4 transform of it or a stack of them.


@dataclass
class Node:
    pieces: list[Geometry] = field(default_factory=list)
    children: list[Placed] = field(default_factory=list)
    # With a name, even an empty one, its pieces are one body. Bodies below it that have no name take this.
    name: str | None = None


def flatten(
    roots: Iterable[Placed],
    load: Callable[..., Node],
    unit_mm: float | None,
    settings: PrepareSettings,
    if_empty: str = "its scene holds no triangles or points",
) -> Geometry:
    """Joins a scene's nodes into one shape. Loose points are left out if there are faces too."""
    node = cache(load)

    @cache
    def weight(key: Hashable) -> int:
        """Instances multiply, so their faces are counted before any is made."""
        own = sum(max(len(piece.faces), len(piece.vertices) // 3, 1) for piece in node(key).pieces)
        return own + sum(weight(child) * (moves.size // 16) for child, moves in node(key).children)

    @cache
    def built(key: Hashable) -> list[Geometry]:
        pieces, name = node(key).pieces, node(key).name
        if name is None:
            return _joined(pieces + placed(node(key).children))
        return [
            _named(piece, name)
            for piece in _joined([*map(_as_body, _joined(pieces)), *placed(node(key).children)])
        ]

    def placed(children: Iterable[Placed]) -> list[Geometry]:
        return [_copies(piece, moves.reshape(-1, 4, 4)) for key, moves in children for piece in built(key)]

    roots = list(roots)
    try:
        require_face_count(sum(weight(key) for key, _ in roots), settings.max_faces)
        pieces = _joined(placed(roots))
    except RecursionError:
        raise UnreadableShape("its scene contains itself, or is nested too deeply") from None
    if not pieces:
        raise UnreadableShape(if_empty)
    return replace(pieces[0], unit_mm=unit_mm)


def _as_body(piece: Geometry) -> Geometry:
    return (
        piece if piece.is_cloud else replace(piece, bodies=(Body("", np.eye(4), range(len(piece.vertices))),))
    )


def _named(piece: Geometry, name: str) -> Geometry:
    return replace(
        piece, bodies=tuple(body if body.name else replace(body, name=name) for body in piece.bodies)
    )


def _copies(piece: Geometry, moves: np.ndarray) -> Geometry:
    vertices = piece.vertices @ moves[:, :3, :3].transpose(0, 2, 1) + moves[:, None, :3, 3]
    faces = piece.faces + len(piece.vertices) * np.arange(len(moves))[:, None, None]
    mirrored = np.linalg.det(moves[:, :3, :3]) < 0
    faces[mirrored] = faces[mirrored][:, :, ::-1]
    bodies = tuple(
        _renumbered(replace(body, placement=moves[copy] @ body.placement), copy * len(piece.vertices))
        for copy in range(len(moves) if piece.bodies else 0)
        for body in piece.bodies
    )
    return Geometry(vertices.reshape(-1, 3), faces.reshape(-1, 3), bodies=bodies)


def _renumbered(body: Body, offset: int) -> Body:
    return replace(body, vertices=range(body.vertices.start + offset, body.vertices.stop + offset))


def _joined(pieces: list[Geometry]) -> list[Geometry]:
    """Joins the pieces, and returns a list of that one geometry, or an empty list if there are none."""
    pieces = [piece for piece in pieces if not piece.is_cloud] or pieces
    for piece in pieces:
        require_known_vertices(piece.faces, len(piece.vertices))
    if len(pieces) <= 1:
        return pieces
    firsts = np.cumsum([0, *(len(piece.vertices) for piece in pieces)])
    faces = np.concatenate([piece.faces + first for piece, first in zip(pieces, firsts)])
    bodies = tuple(_renumbered(body, first) for piece, first in zip(pieces, firsts) for body in piece.bodies)
    return [Geometry(np.concatenate([piece.vertices for piece in pieces]), faces, bodies=bodies)]
