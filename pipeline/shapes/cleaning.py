"""The checks and repairs that every shape goes through. Vertices are never merged or reordered."""

from dataclasses import replace
from itertools import chain

import numpy as np

from pipeline.shapes.faults import UnreadableShape
from pipeline.shapes.geometry import Geometry

LARGEST = 1e60  # Beyond it, or below its inverse, a squared area leaves float64.
BLOCK = 8192  # Faces handled at a time, so that the work stays in the cache.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
# Once glibc has freed a block this large it reuses smaller ones, instead of faulting in fresh pages for each
# temporary array. That nearly halves the time for a typical mesh.
np.empty(30 << 20, np.uint8)


def clean(geometry: Geometry) -> Geometry:
    """Float64 vertices and int32 triangles, each finite and stored once; or `UnreadableShape`."""
    if geometry.graph is not None:
        return geometry
    vertices = np.asarray(geometry.vertices)
    if vertices.size == 0:
        raise UnreadableShape("it holds no vertices")
    if vertices.ndim != 2 or vertices.shape[1] != 3 or vertices.dtype.kind not in "fiu":
        raise UnreadableShape(f"vertices must be n x 3 numbers, not {vertices.shape} of {vertices.dtype}")
    with np.errstate(invalid="ignore"):  # Damaged bytes may spell a signalling NaN.
        geometry = replace(geometry, vertices=np.ascontiguousarray(vertices, np.float64))
    return _clean_cloud(geometry) if geometry.is_cloud else _clean_mesh(geometry)


def _clean_cloud(cloud: Geometry) -> Geometry:
    points, normals = cloud.vertices, cloud.normals
    if normals is not None:
        normals = np.asarray(normals, np.float64)
        if normals.shape != points.shape:
            raise UnreadableShape(f"it has {len(points)} points but normals of shape {normals.shape}")
    if (sound := _sound_rows(points)) is not None:
        points, normals = points[sound], None if normals is None else normals[sound]
    if len(points) < 4:
        raise UnreadableShape(f"it has no faces and only {len(points)} finite points")
    if np.abs(points - points[0]).max() < 1 / LARGEST:
        raise UnreadableShape("all its points are in one place")
    return Geometry(
        points, normals=normals, unit_mm=cloud.unit_mm, kept=cloud.kept if sound is None else sound
    )


def _clean_mesh(mesh: Geometry) -> Geometry:
    vertices, faces = mesh.vertices, np.asarray(mesh.faces)
    if faces.ndim != 2 or faces.shape[1] != 3 or faces.dtype.kind not in "iu":
        raise UnreadableShape(f"faces must be n x 3 integers, not {faces.shape} of {faces.dtype}")
    require_known_vertices(faces, len(vertices))
    if (sound := _sound_rows(vertices)) is not None:
        faces = faces[sound[faces].all(axis=1)]
        if len(faces) == 0:
            raise UnreadableShape("every face has a vertex that is not a finite number")
        # Such a vertex keeps its number, and lies where it can do no harm.
        vertices = np.where(sound[:, None], vertices, vertices[faces[0, 0]])
    keys = position_keys(vertices).take(faces)
    if (first := first_occurrences(keys[:, 0] + keys[:, 1] + keys[:, 2])) is not None:
        faces = faces.take(first, axis=0)
    blocks = chain([faces[:4]], (faces[start : start + BLOCK] for start in range(0, len(faces), BLOCK)))
    if not any(_has_area(vertices, block) for block in blocks):
        raise UnreadableShape("every face has zero area")
    return Geometry(vertices, np.ascontiguousarray(faces, np.int32), unit_mm=mesh.unit_mm)


def require_known_vertices(indices: np.ndarray, count: int) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= count):
        raise UnreadableShape(f"a face names a vertex that is not among the {count:,} there are")


def _sound_rows(vertices: np.ndarray) -> np.ndarray | None:
    """Which rows are ordinary numbers; None if all are."""
    if vertices.min() > -LARGEST and vertices.max() < LARGEST:
        return None
    return (np.abs(vertices) < LARGEST).all(axis=1)


def position_keys(vertices: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each position. Summed over a face, it ignores winding and vertex numbers."""
    keys = np.zeros(len(vertices), np.uint64)
    for start in range(0, len(vertices), 4 * BLOCK):
        part = keys[start : start + 4 * BLOCK]
        for column, mixer in zip(vertices[start : start + 4 * BLOCK].T, _MIXERS):
            part ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
            part ^= part >> 32
            part *= mixer
            part ^= part >> 29
    return keys


def first_occurrences(keys: np.ndarray) -> np.ndarray | None:
    """Where each distinct key first stands, ascending; None if no key repeats."""
    ordered = np.sort(
        keys.astype(np.uint32) if len(keys) < 1 << 15 else keys
    )  # Half a key sorts twice as fast.
    if (ordered[1:] != ordered[:-1]).all():
        return None
    # With each place in its key's low bits, a plain sort does the work of a far slower stable argsort.
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    order = (np.sort(keys & ~low | np.arange(len(keys), dtype=np.uint64)) & low).view(np.int64)
    ordered = keys.take(order)
    is_first = np.ones(len(keys), bool)
    is_first[order[1:]] = ordered[1:] != ordered[:-1]
    return None if is_first.all() else np.flatnonzero(is_first)


def _has_area(vertices: np.ndarray, faces: np.ndarray) -> bool:
    """Whether any face is more than a line and its rounding errors."""
    corners = vertices.take(faces, axis=0).transpose(1, 2, 0)
    u, v = edges = corners[1:] - corners[0]
    reach = np.abs(edges).max(axis=(0, 1))
    return bool((np.abs(cross(u, v)).max(axis=0) > np.maximum(1e-9 * reach**2, LARGEST**-2)).any())


def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    axes, squares = np.ascontiguousarray(vertices.T, np.float64), np.empty(len(faces))
    for start in range(0, len(faces), BLOCK):
        x, y, z = cross(*corner_and_edges(axes, faces[start : start + BLOCK])[1:])
        np.add(x * x + y * y, z * z, out=squares[start : start + BLOCK])
    return np.sqrt(squares, out=squares) * 0.5


def corner_and_edges(axes: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (3, vertices) coordinates: each face's first corner and the two edges from it, each (3, faces)."""
    a, u, v = (axes.take(corner, axis=1, mode="wrap") for corner in np.ascontiguousarray(faces.T, np.intp))
    u -= a
    v -= a
    return a, u, v


def cross(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of (3, n) arrays: several times quicker than `np.cross`."""
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
