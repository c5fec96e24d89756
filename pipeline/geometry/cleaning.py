"""The checks and repairs that every shape goes through. Vertices are never merged or reordered."""

from dataclasses import replace
from itertools import chain, compress

import numpy as np

from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.triangles import BLOCK, cross, first_occurrences, position_keys
from pipeline.geometry.types import Body, Geometry

LARGEST = 1e60  # Beyond it, or below its inverse, a squared area leaves float64.


def clean(geometry: Geometry) -> Geometry:
    """Returns finite float64 vertices and distinct int32 triangles, or raises `UnreadableShape`."""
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
    sound = _sound_rows(points)
    if (missed := _missed_returns(points, sound)) is not None:
        sound = ~missed if sound is None else sound & ~missed
    if sound is not None:
        points, normals = points[sound], None if normals is None else normals[sound]
    if len(points) < 4:
        raise UnreadableShape(f"it has no faces and only {len(points)} finite points")
    if np.abs(points - points[0]).max() < 1 / LARGEST:
        raise UnreadableShape("all its points are in one place")
    return Geometry(
        points, normals=normals, unit_mm=cloud.unit_mm, kept=cloud.kept if sound is None else sound
    )


def _missed_returns(points: np.ndarray, sound: np.ndarray | None) -> np.ndarray | None:
    """Marks the 0 0 0 that scanners write where no light came back. None means that there are none.

    It is not one if it occurs more often than any other point, or lies far outside all the others.
    """
    if points[:, 0].all() or not (is_zero := ~np.asarray(points.any(axis=1))).any():
        return None
    others = points[~is_zero if sound is None else sound & ~is_zero]
    if len(others) < 4:
        return None
    low, high, count = others.min(axis=0), others.max(axis=0), is_zero.sum()
    is_far = np.linalg.norm(np.clip(0, low, high)) > np.linalg.norm(high - low) / 2
    is_frequent = count > 1 and count > np.unique(position_keys(others), return_counts=True)[1].max()
    return is_zero if is_far or is_frequent else None


def _clean_mesh(mesh: Geometry) -> Geometry:
    vertices, faces, bodies = mesh.vertices, np.asarray(mesh.faces), mesh.bodies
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
    keys = keys[:, 0] + keys[:, 1] + keys[:, 2]
    if (first := first_occurrences(keys)) is not None:
        if len(bodies) > 1:
            faces, bodies = _without_repeated_bodies(faces, keys, bodies, first)
        else:
            faces = faces.take(first, axis=0)
    blocks = chain([faces[:4]], (faces[start : start + BLOCK] for start in range(0, len(faces), BLOCK)))
    if not any(_has_area(vertices, block) for block in blocks):
        raise UnreadableShape("every face has zero area")
    return Geometry(vertices, np.ascontiguousarray(faces, np.int32), unit_mm=mesh.unit_mm, bodies=bodies)


def _without_repeated_bodies(
    faces: np.ndarray, keys: np.ndarray, bodies: tuple[Body, ...], first: np.ndarray
) -> tuple[np.ndarray, tuple[Body, ...]]:
    """Drops bodies that repeat others. Bodies that touch keep their shared triangles, to stay closed."""
    owners = np.searchsorted([body.vertices.stop for body in bodies], faces[:, 0], side="right")
    is_new = np.bincount(owners[first], minlength=len(bodies)) > 0
    if (once := first_occurrences(keys + owners.astype(np.uint64))) is not None:  # Repeats within a body.
        faces, owners = faces[once], owners[once]
    return faces[is_new[owners]], tuple(compress(bodies, is_new))


def require_known_vertices(indices: np.ndarray, count: int) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= count):
        raise UnreadableShape(f"a face names a vertex that is not among the {count:,} there are")


def _sound_rows(vertices: np.ndarray) -> np.ndarray | None:
    """Marks the rows that are ordinary numbers, or returns None if all are."""
    if vertices.min() > -LARGEST and vertices.max() < LARGEST:
        return None
    return (np.abs(vertices) < LARGEST).all(axis=1)


def _has_area(vertices: np.ndarray, faces: np.ndarray) -> bool:
    """Says whether any face is more than a line and its rounding errors."""
    corners = vertices.take(faces, axis=0).transpose(1, 2, 0)
    u, v = edges = corners[1:] - corners[0]
    reach = np.abs(edges).max(axis=(0, 1))
    return bool((np.abs(cross(u, v)).max(axis=0) > np.maximum(1e-9 * reach**2, LARGEST**-2)).any())
