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

    def scene(self, shape: Geometry, millimetres: float, colours: np.ndarray | None = None) -> dict[str, Any]:
        """Encodes a shape whose unit is so many `millimetres`. `colours` are RGB bytes for each vertex."""
        vertices, faces, kept = self.apply(shape.vertices), shape.faces, np.arange(len(shape.vertices))
        if shape.graph is not None:
            counts = {"elements": len(shape.graph), "links": len(shape.graph.edges)}
            edges = encoded(shape.graph.edges[:MAX_FACES], "<u4")
            return {"vertices": encoded(vertices, "<f4"), "faces": "", "edges": edges} | counts
        if shape.is_cloud and len(vertices) > MAX_POINTS:
            kept = np.random.default_rng(0).choice(kept, MAX_POINTS, replace=False)
        if len(faces) > MAX_FACES:
            kept, faces = _coarsened(vertices, faces)
        vertices, is_outlined = vertices[kept], colours is None and 0 < len(faces) <= MAX_OUTLINED_FACES
        return {
            "colours": "" if colours is None else encoded(colours[kept], "u1"),
            "vertices": encoded(vertices, "<f4"),
            "faces": encoded(faces, "<u4"),
            "edges": encoded(_creases(vertices, faces), "<u4") if is_outlined else "",
            "extents": rounded(Box.of(shape).extents * millimetres),
            "elements": len(shape.faces) or len(shape.vertices),
        }


def encoded(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _creases(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    faces = faces[face_areas(vertices, faces) > 0]
    return np.stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()], axis=1)[Edges(vertices, faces).sharp]


def _coarsened(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merges the vertices in each cell of a grid, and returns those that are kept and their faces."""
    cells = np.rint((vertices.clip(-1, 1) + 1) * GRID_STEPS).astype(np.int32)
    keys = np.ravel_multi_index(tuple(cells.T), (2 * GRID_STEPS + 1,) * 3)
    _, kept, merged = np.unique(keys, return_index=True, return_inverse=True)
    return kept, proper(merged[faces])
