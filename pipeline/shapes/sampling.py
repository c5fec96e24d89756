"""From a surface or a cloud to a fixed number of points with normals."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import xxhash

from pipeline.config import PrepareSettings
from pipeline.shapes import graphs
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.triangles import corner_and_edges, cross, face_areas

MILLIMETRES = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
GOLDEN = (5**0.5 - 1) / 2
NEIGHBOURS = 10
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Sample:
    points: np.ndarray  # (samples, 3) float32, centred, largest radius 1; any prefix is a fair sample
    normals: np.ndarray  # (samples, 3) float32, unit length, of either sign
    centre: np.ndarray  # (3,) float64, mm
    size: float  # the radius divided out, mm; a graph's number of nodes
    area: float  # mm^2; 0 for a cloud
    hash: str  # of the geometry, whatever file it came in


def unit_mm(geometry: Geometry, settings: PrepareSettings) -> float:
    return geometry.unit_mm or MILLIMETRES[settings.units]


def sample(geometry: Geometry, settings: PrepareSettings) -> Sample:
    """Of a cleaned geometry. The same content always gives the same points."""
    if (graph := geometry.graph) is not None:
        drawing = graphs.points_along(geometry, settings.samples)
        return Sample(*drawing, np.zeros(3), float(len(graph)), 0.0, graphs.content_hash(graph))
    vertices = np.ascontiguousarray(geometry.vertices, np.float64)
    digest = xxhash.xxh3_128(vertices.data)
    digest.update(np.ascontiguousarray(geometry.faces, np.int32).ravel().data)
    seed = digest.intdigest()
    if geometry.is_cloud:
        points, normals = _from_cloud(vertices, geometry.normals, settings.samples, seed)
        area = 0.0
    else:
        points, normals, area = _from_mesh(vertices, geometry.faces, settings.samples, seed)
    centre = points.mean(axis=1)
    points = points - centre[:, None]
    radius = float(_lengths(points).max()) or 1.0
    unit = unit_mm(geometry, settings)
    digest.update(repr(float(unit)).encode())
    return Sample(
        _rows(points * (1 / radius)),
        _rows(normals * (1 / _lengths(normals))),
        centre * unit,
        radius * unit,
        area * unit**2,
        digest.hexdigest(),
    )


def in_unit_frame(geometry: Geometry, drawn: Sample, settings: PrepareSettings) -> Geometry:
    """As a data set stores it: in float32, and in the frame of the points."""
    unit = unit_mm(geometry, settings)
    vertices = (geometry.vertices - drawn.centre / unit) * (unit / drawn.size)
    vertices = np.clip(vertices, -_FLOAT32_MAX, _FLOAT32_MAX, out=vertices).astype("<f4")
    return replace(geometry, vertices=vertices, normals=None, unit_mm=None)


def _rows(vectors: np.ndarray) -> np.ndarray:
    return np.stack(list(vectors), axis=1, dtype=np.float32)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("xn,xn->n", vectors, vectors))


@cache
def _pattern(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Random numbers that all meshes share, each shifting them by its own seed: drawing anew is slow."""
    random = np.random.default_rng(count)
    return random.random(count), random.permutation(count), np.arange(count, dtype=np.float64)


def _fraction(values: np.ndarray) -> np.ndarray:
    return values - np.floor(values)


def _from_mesh(
    vertices: np.ndarray, faces: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """(3, count) points and normals, one from each of `count` equal shares of the area."""
    axes = np.ascontiguousarray(vertices.T)
    areas = face_areas(axes.T, faces)
    running = np.cumsum(areas)
    total = float(running[-1])
    jitter, order, shares = _pattern(count)
    along, sideways, first = ((seed >> bit & 0xFFFFFFFF) / 2**32 for bit in (0, 32, 64))
    order = np.concatenate([order[int(first * count) :], order[: int(first * count)]])
    marks = np.minimum((shares + _fraction(jitter + along)) * (total / count), np.nextafter(total, 0))
    chosen, marks = running.searchsorted(marks, side="right").take(order), marks.take(order)
    # Within a face the marks set the distance from a corner, and the golden ratio spreads them across.
    depth = np.sqrt(np.minimum((running.take(chosen) - marks) / areas.take(chosen), 1))
    across = depth * _fraction(order * GOLDEN + sideways)
    a, u, v = corner_and_edges(axes, faces.take(chosen, axis=0))
    return a + u * across + v * (depth - across), np.array(cross(u, v)), total


def _from_cloud(
    cloud: np.ndarray, given: np.ndarray | None, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.random.default_rng(seed).choice(len(cloud), min(count, len(cloud)), replace=False)
    points = cloud.take(chosen, axis=0)
    normals = np.zeros_like(points) if given is None else np.asarray(given, np.float64).take(chosen, axis=0)
    lengths = _lengths(normals.T)
    if (missing := ~(np.isfinite(lengths) & (lengths > 0))).any():
        normals[missing] = _estimate_normals(points, missing)
    repeated = np.arange(count) % len(chosen)
    return points.T.take(repeated, axis=1), normals.T.take(repeated, axis=1)


def _estimate_normals(points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The direction in which each point's neighbours spread least."""
    from scipy.spatial import cKDTree

    _, nearest = cKDTree(points, balanced_tree=False).query(points[wanted], min(NEIGHBOURS, len(points)))
    patches = np.ascontiguousarray(points.T).take(nearest.T, axis=1)
    patches -= patches.mean(axis=1, keepdims=True)
    spread = np.einsum("ikn,jkn->ijn", patches, patches)
    spread /= np.maximum(np.trace(spread), np.finfo(float).tiny)
    spread += 1e-9 * np.eye(3)[:, :, None]
    # The adjugate is largest in that direction, and squaring it leaves only that: far quicker than `eigh`.
    power = np.array([cross(spread[row - 2], spread[row - 1]) for row in range(3)])
    for _ in range(5):
        power /= np.trace(power)
        power = np.einsum("ikn,kjn->ijn", power, power)
    return power[np.einsum("iin->in", power).argmax(axis=0), :, np.arange(len(nearest))]
