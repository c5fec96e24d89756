"""What the browser's 3D view draws."""

import base64
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.geometry.box import Box, rounded
from pipeline.geometry.registration.edges import Edges
from pipeline.geometry.triangles import face_areas, proper
from pipeline.geometry.types import Geometry

MAX_FACES = 300_000
MAX_OUTLINED_FACES = 30_000
MAX_POINTS = 100_000
GRID_STEPS = 128  # in the radius of a mesh that is coarsened


@dataclass(frozen=True)
class Stage:
    """Takes a shape's coordinates to the view's: posed, centred, and within radius 1."""

    pose: np.ndarray
    centre: np.ndarray
    radius: float

    @classmethod
    def of(cls, shape: Geometry, pose: np.ndarray) -> Self:
        posed = pose.T @ shape.vertices[shape.used_vertices()].T
        low, high = posed.min(1), posed.max(1)
        centre = (low + high) / 2
        return cls(pose, centre, float(np.linalg.norm(posed.T - centre, axis=1).max()))

    def apply(self, points: np.ndarray) -> np.ndarray:
        return (points @ self.pose - self.centre) / self.radius

    def undo(self, points: np.ndarray) -> np.ndarray:
        """Takes points of the view, such as one that the user picked, back to the shape's coordinates."""
        return (points * self.radius + self.centre) @ np.linalg.inv(self.pose)

    def scene(self, shape: Geometry, millimetres: float, colours: np.ndarray | None = None) -> dict[str, Any]:
        """Encodes a shape whose unit is so many `millimetres`. `colours` are RGB bytes for each vertex."""
        kept, faces = _thinned(shape)
        shown = Geometry(shape.vertices[kept], faces, graph=shape.graph)
        if colours is None:
            return self.drawing(shown, None, outlined=shown) | measures_of(shape, millimetres)
        return self.drawing(shown, colours[kept]) | measures_of(shape, millimetres)

    def drawing(
        self, shape: Geometry, colours: np.ndarray | None, outlined: Geometry | None = None
    ) -> dict[str, str]:
        """Encodes a shape as it is, with the creases of `outlined`, whose vertices are the shape's first."""
        if shape.graph is not None:
            edges = shape.graph.edges[:MAX_FACES]
        elif outlined is not None and 0 < len(outlined.faces) <= MAX_OUTLINED_FACES:
            edges = _creases(self.apply(outlined.vertices), outlined.faces)
        else:
            edges = np.empty(0)
        return {
            "colours": "" if colours is None else encoded(colours, "u1"),
            "vertices": encoded(self.apply(shape.vertices), "<f4"),
            "faces": encoded(shape.faces, "<u4"),
            "edges": encoded(edges, "<u4"),
        }


def measures_of(shape: Geometry, millimetres: float) -> dict[str, Any]:
    if shape.graph is not None:
        return {"elements": len(shape.graph), "links": len(shape.graph.edges)}
    extents = rounded(Box.of(shape).extents * millimetres)
    return {"extents": extents, "elements": len(shape.faces) or len(shape.vertices)}


def for_display(shape: Geometry) -> Geometry:
    """Returns a mesh or a cloud that is light enough for a browser."""
    kept, faces = _thinned(shape)
    return Geometry(shape.vertices[kept], faces)


def encoded(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _creases(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    faces = faces[face_areas(vertices, faces) > 0]
    return np.stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()], axis=1)[Edges(vertices, faces).sharp]


def _thinned(shape: Geometry) -> tuple[np.ndarray | slice, np.ndarray]:
    """Returns the vertices to keep and their faces. A huge mesh keeps one vertex in each cell of a grid."""
    if shape.is_cloud and shape.graph is None and len(shape.vertices) > MAX_POINTS:
        return np.random.default_rng(0).choice(len(shape.vertices), MAX_POINTS, replace=False), shape.faces
    if len(shape.faces) <= MAX_FACES:
        return slice(None), shape.faces
    vertices = Stage.of(shape, np.eye(3)).apply(shape.vertices)
    cells = np.rint((vertices.clip(-1, 1) + 1) * GRID_STEPS).astype(np.int32)
    keys = np.ravel_multi_index(tuple(cells.T), (2 * GRID_STEPS + 1,) * 3)
    _, kept, merged = np.unique(keys, return_index=True, return_inverse=True)
    return kept, proper(merged[shape.faces])
