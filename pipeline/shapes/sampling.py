"""From a surface or a cloud to a fixed number of points with normals."""

import hashlib
from dataclasses import dataclass

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.shapes.cleaning import cross, face_areas
from pipeline.shapes.geometry import Geometry

MILLIMETRES = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
GOLDEN = (5**0.5 - 1) / 2
NEIGHBOURS = 10


@dataclass(frozen=True)
class Sample:
    points: np.ndarray  # (samples, 3) float32, centred, largest radius 1; any prefix is a fair sample
    normals: np.ndarray  # (samples, 3) float32, unit length, of either sign
    centre: np.ndarray  # (3,) float64, mm
    size: float  # the radius divided out, mm
    area: float  # mm^2; 0 for a cloud
    hash: str  # of the geometry, whatever file it came in


def unit_mm(geometry: Geometry, settings: PrepareSettings) -> float:
    return geometry.unit_mm or MILLIMETRES[settings.units]


def sample(geometry: Geometry, settings: PrepareSettings) -> Sample:
    """Of a cleaned geometry. The same content always gives the same points."""
    vertices = np.ascontiguousarray(geometry.vertices, np.float64)
    digest = hashlib.sha256(vertices.data)
    digest.update(np.ascontiguousarray(geometry.faces, np.int32).ravel().data)
    random = np.random.default_rng(int.from_bytes(digest.digest()[:8]))
    if geometry.is_cloud:
        points, normals = _from_cloud(vertices, geometry.normals, settings.samples, random)
        area = 0.0
    else:
        points, normals, area = _from_mesh(vertices, geometry.faces, settings.samples, random)
    centre = points.mean(axis=1)
    points = points - centre[:, None]
    radius = float(_lengths(points).max()) or 1.0
    unit = unit_mm(geometry, settings)
    digest.update(repr(float(unit)).encode())
    return Sample(
        np.ascontiguousarray((points / radius).T, np.float32),
        np.ascontiguousarray((normals / _lengths(normals)).T, np.float32),
        centre * unit,
        radius * unit,
        area * unit**2,
        digest.hexdigest()[:32],
    )


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("xn,xn->n", vectors, vectors))


def _from_mesh(
    vertices: np.ndarray, faces: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """(3, count) points and normals, one from each of `count` equal shares of the area."""
    areas = face_areas(vertices, faces)
    running = np.cumsum(areas)
    total = float(running[-1])
    shares = np.arange(count)
    marks = np.minimum((shares + random.random(count)) * (total / count), np.nextafter(total, 0))
    order = random.permutation(count)
    chosen, marks = np.searchsorted(running, marks, side="right")[order], marks[order]
    # Within a face the marks set the distance from a corner, and the golden ratio spreads them across.
    depth = np.sqrt(np.minimum((running[chosen] - marks) / areas[chosen], 1))
    across = order * GOLDEN + random.random()
    across -= np.floor(across)
    a, b, c = np.ascontiguousarray(vertices.take(faces.take(chosen, axis=0), axis=0).transpose(1, 2, 0))
    u, v = b - a, c - a
    return a + u * (depth * across) + v * (depth * (1 - across)), np.array(cross(u, v)), total


def _from_cloud(
    cloud: np.ndarray, given: np.ndarray | None, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    chosen = random.choice(len(cloud), min(count, len(cloud)), replace=False)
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
    patches = points.take(nearest, axis=0)
    patches -= patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][:, :, 0]
