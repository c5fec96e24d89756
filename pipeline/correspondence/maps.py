"""A map from one shape's vertices to another's, and the files that it is saved as."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from pipeline.geometry.types import Geometry
from pipeline.storage import Location, PathLike

VERTEX = np.dtype([("position", "<f8", 3), ("colour", "u1", 3), ("confidence", "<f4")])
FACE = np.dtype([("size", "u1"), ("corners", "<i4", 3)])
PLY_HEADER = """ply
format binary_little_endian 1.0
element vertex {vertices}
property double x
property double y
property double z
property uchar red
property uchar green
property uchar blue
property float quality
element face {faces}
property list uchar int vertex_indices
end_header
"""


@dataclass(frozen=True)
class Correspondence:
    """Both arrays have an entry for each vertex of the first shape, in its file's order."""

    vertices: np.ndarray  # of the second shape, from 0, in its file's order
    confidence: np.ndarray  # from 0 to 1
    shapes: tuple[Geometry, Geometry] = field(repr=False)

    @classmethod
    def of(cls, a: Geometry, b: Geometry, vertices: np.ndarray, confidence: np.ndarray) -> Correspondence:
        """Renumbers a map between cleaned shapes by their files' vertices, non-finite points included."""
        kept, rows = _kept(a), np.flatnonzero(_kept(b))
        all_vertices, all_confidence = np.full(len(kept), rows[0]), np.zeros(len(kept))
        all_vertices[kept], all_confidence[kept] = rows[vertices], confidence
        return cls(all_vertices, all_confidence, (a, b))

    @property
    def sure_share(self) -> float:
        """The share of vertices that have a confidence of a half or more."""
        return float((self.confidence >= 0.5).mean())

    def colours(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns RGB bytes, (vertices, 3), for both shapes.

        The second is coloured by position, and each vertex of the first takes the colour of its match.
        """
        a, b = self.shapes
        targets = (np.cumsum(_kept(b)) - 1)[self.vertices[_kept(a)]]
        surface = b.vertices[b.used_vertices()]
        axes = np.linalg.eigh(np.cov(surface.T))[1]
        low, high = np.quantile(surface @ axes, [0.02, 0.98], axis=0)
        shares = (b.vertices @ axes - low) / np.maximum(high - low, 1e-6 * (high - low).max() + 1e-300)
        colours = (40 + 205 * shares.clip(0, 1)).astype(np.uint8)
        return colours[targets], colours

    def write_ply(self, first: PathLike, second: PathLike) -> None:
        """Writes both shapes with their `colours`. The first has the confidence as its vertex `quality`."""
        qualities = self.confidence[_kept(self.shapes[0])], 1
        for path, shape, colours, quality in zip((first, second), self.shapes, self.colours(), qualities):
            vertices, faces = np.empty(len(colours), VERTEX), np.empty(len(shape.faces), FACE)
            vertices["position"], vertices["colour"] = shape.vertices, colours
            vertices["confidence"] = quality
            faces["size"], faces["corners"] = 3, shape.faces
            header = PLY_HEADER.format(vertices=len(vertices), faces=len(faces))
            Location.of(path).write_bytes(header.encode() + vertices.tobytes() + faces.tobytes())


def _kept(shape: Geometry) -> np.ndarray:
    return np.ones(len(shape.vertices), bool) if shape.kept is None else shape.kept
