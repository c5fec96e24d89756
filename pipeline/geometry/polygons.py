"""Polygons of any size, concave ones too, as triangles."""

import numpy as np
from mapbox_earcut import triangulate_float64

from pipeline.geometry.cleaning import require_known_vertices
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.triangles import first_occurrences, position_keys


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenates the ranges from each start to start + length."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0)


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns triangles, (faces, 3). `corners` lists the polygons' vertices, and `sizes` counts them."""
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    require_known_vertices(corners, len(vertices))
    starts = np.cumsum(sizes) - sizes
    # The two sides of a polygon would be cut along different diagonals, so repeats go first.
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(position_keys(vertices)[corners])])
    if (first := first_occurrences(sums[starts + sizes] - sums[starts])) is not None:
        starts, sizes = starts[first], sizes[first]
    triangles = [np.empty((0, 3), corners.dtype)]
    for size in np.unique(sizes[sizes >= 3]):
        polygons = corners[starts[sizes == size, None] + np.arange(size)]
        triangles += [polygons] if size == 3 else _cut(vertices, polygons)
    if len(triangles) == 1:
        raise UnreadableShape("no face has three vertices")
    return np.concatenate(triangles)


def _cut(vertices: np.ndarray, polygons: np.ndarray) -> list[np.ndarray]:
    """Triangulates by a fan where its triangles all face one way, and otherwise by ear clipping."""
    size = polygons.shape[1]
    spokes = vertices[polygons].astype(np.float64) - vertices[polygons[:, :1]]
    blades = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = blades.sum(axis=1)
    folded = (np.einsum("pbx,px->pb", blades, normals) < 0).any(axis=1) & np.isfinite(normals).all(axis=1)
    if size == 4:  # The other diagonal of a concave quadrilateral lies inside it.
        polygons = np.where(folded[:, None], np.roll(polygons, 1, axis=1), polygons)
        folded[:] = False
    fan = np.stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)], axis=1)
    triangles = [polygons[~folded][:, fan].reshape(-1, 3)]
    for polygon, outline, normal in zip(polygons[folded], spokes[folded], normals[folded]):
        flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
        triangles.append(polygon[triangulate_float64(flat, np.array([size], np.uint32))].reshape(-1, 3))
    return triangles


def strip_triangles(strip: np.ndarray) -> np.ndarray:
    """Returns the triangles of a strip, all wound the same way. A negative number starts a new strip."""
    triangles = np.stack([strip[:-2], strip[1:-1], strip[2:]], axis=1)
    indices = np.arange(len(triangles))
    odd = (indices - np.maximum.accumulate(np.where(strip[:-2] < 0, indices + 1, 0))) % 2 == 1
    triangles[odd] = triangles[odd][:, [1, 0, 2]]
    return triangles[(triangles >= 0).all(axis=1)]
