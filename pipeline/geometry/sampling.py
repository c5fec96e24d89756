"""From a surface or a cloud to a fixed number of points with normals."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import xxhash

from pipeline.config import PrepareSettings
from pipeline.geometry.triangles import corner_and_edges, cross, face_areas
from pipeline.geometry.types import Geometry

MILLIMETRES = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
GOLDEN = (5**0.5 - 1) / 2
NEIGHBOURS = 10  # For the few normals that a cloud may lack among those it has.
# Of a cloud without normals, in samples: the points to choose from, and those to fit normals to.
POOL, SUPPORT = 16, 4
SPACING_PROBES = 64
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
    """Samples a cleaned mesh or cloud. The same content always gives the same points."""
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
    """Returns the geometry as a data set stores it: in float32, and in the frame of its points."""
    unit = unit_mm(geometry, settings)
    vertices = (geometry.vertices - drawn.centre / unit) * (unit / drawn.size)
    vertices = np.clip(vertices, -_FLOAT32_MAX, _FLOAT32_MAX, out=vertices).astype("<f4")
    return replace(geometry, vertices=vertices, normals=None, unit_mm=None)


def draw_from_mesh(mesh: Geometry, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns points and unit normals, each (count, 3), that move with the mesh when it is moved."""
    points, normals, _ = _from_mesh(mesh.vertices.astype(np.float64), mesh.faces, count, seed=0)
    return _rows(points), _rows(normals / _lengths(normals))


def distinct(cloud: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Returns a sample's points and normals without the repeats that fill up a small cloud."""
    assert cloud.normals is not None
    points = cloud.vertices
    periods = np.flatnonzero((points == points[0]).all(1))[1:]
    count = next((period for period in periods if np.array_equal(points[period:], points[:-period])), None)
    return points[:count], cloud.normals[:count]


def spacing(points: np.ndarray) -> float:
    """Returns the radius of a disc that usually holds four of a point's neighbours."""
    rank = min(2 * 4, len(points) - 1)  # Twice as many give a steadier estimate.
    lengths = np.square(points).sum(1)
    squares = (lengths[:SPACING_PROBES, None] + lengths - 2 * points[:SPACING_PROBES] @ points.T).clip(0)
    return float(np.median(np.partition(squares, rank, axis=1)[:, rank]) / 2) ** 0.5


def _rows(vectors: np.ndarray) -> np.ndarray:
    return np.stack(list(vectors), axis=1, dtype=np.float32)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("xn,xn->n", vectors, vectors))


@cache
def _pattern(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns random numbers that all meshes share and shift by their own seeds, since drawing is slow."""
    random = np.random.default_rng(count)
    return random.random(count), random.permutation(count), np.arange(count, dtype=np.float64)


def _fraction(values: np.ndarray) -> np.ndarray:
    return values - np.floor(values)


def _from_mesh(
    vertices: np.ndarray, faces: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Draws a point from each of `count` equal shares of the area.

    Returns the (3, count) points, their normals and the total area.
    """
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
    random = np.random.default_rng(seed)
    if given is None or not _are_directions(given := np.asarray(given, np.float64)).any():
        points, normals = _from_bare_cloud(cloud, count, random)
    else:
        chosen = random.choice(len(cloud), min(count, len(cloud)), replace=False)
        points, normals = cloud.take(chosen, axis=0), given.take(chosen, axis=0)
        if (missing := ~_are_directions(normals)).any():
            from pipeline.geometry.normals import plane_normals

            normals[missing] = plane_normals(points, points[missing], NEIGHBOURS)
    repeated = np.arange(count) % len(points)
    return points.T.take(repeated, axis=1), normals.T.take(repeated, axis=1)


def _are_directions(normals: np.ndarray) -> np.ndarray:
    lengths = _lengths(normals.T)
    return np.isfinite(lengths) & (lengths > 0)


def _from_bare_cloud(
    cloud: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Picks points that are spread evenly, as a mesh's are, and estimates their normals."""
    # SciPy is imported only here, so that a query with a mesh does not wait for it.
    from scipy.spatial import cKDTree

    from pipeline.geometry.normals import estimate_normals

    pool = cloud[random.choice(len(cloud), min(POOL * count, len(cloud)), replace=False)]
    # A k-d tree lists its points region by region, so equal steps through that list are a stratified sample.
    steps = np.linspace(0, len(pool), min(count, len(pool)), endpoint=False).astype(int)
    chosen = np.zeros(len(pool), bool)
    chosen[cKDTree(pool, leafsize=1).indices[steps]] = True
    support = np.concatenate([pool[chosen], pool[~chosen]])[: SUPPORT * count]
    return pool[chosen], estimate_normals(support, len(steps))
