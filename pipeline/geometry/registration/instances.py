"""Finds which bodies of an assembly are instances of one part."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.bodies import split_bodies, submesh
from pipeline.geometry.registration.icp import moved, procrustes
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.shared_triangles import Triangles, pose_by_triangles
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry

SAME_RADIUS = 1e-3  # Rounding changes the logarithm of a body's radius by far less.
SAME_MESH, SINGLE_PRECISION = 1e-4, 3e-7  # Of the body's radius, and of the largest coordinate.
MOST_ALIKE = 4  # A body is compared with so many of its size. If none is the same mesh, it is a new part.


@dataclass
class Part:
    faces: np.ndarray  # The face numbers of its first instance.
    surface: Surface  # That instance.
    first_faces: list[int] = field(default_factory=list)  # One face of each instance.
    placements: list[np.ndarray] = field(default_factory=list)  # (4, 4), in mm, from the first to each.


def parts_of(mesh: Geometry, size: float, centre: np.ndarray) -> list[Part]:
    """Lists the distinct bodies of a mesh that has several. Millimetres are `vertices * size + centre`."""
    parts: list[Part] = []
    alike: dict[tuple[int, int], list[Part]] = defaultdict(list)
    for faces in split_bodies(mesh):
        body = submesh(mesh, faces)
        if not face_areas(body.vertices, body.faces).any():
            continue
        surface = Surface(body, size, centre)
        step = round(np.log(surface.radius) / SAME_RADIUS)
        tolerance = SAME_MESH * surface.radius + SINGLE_PRECISION * (size + np.abs(centre).max())
        for part in (part for near in (0, -1, 1) for part in alike[len(faces), step + near][-MOST_ALIKE:]):
            if (placement := _placement(part.surface, surface, tolerance)) is not None:
                break
        else:
            part, placement = Part(faces, surface), np.eye(4)
            parts.append(part)
            alike[len(faces), step].append(part)
        part.first_faces.append(int(faces[0]))
        part.placements.append(placement)
    return parts


def _placement(first: Surface, other: Surface, tolerance: float) -> np.ndarray | None:
    """Finds the pose, in mm, that lays each vertex of one mesh on a vertex of the other."""
    if first.faces.shape != other.faces.shape:
        return None
    own, theirs = (Geometry(moved(one.vertices, one.to_mm), one.faces) for one in (first, other))
    corners, targets = (mesh.vertices[mesh.faces.ravel()] for mesh in (own, theirs))
    pose = procrustes(corners, targets, 1, 1.0)
    if lengths(moved(corners, pose) - targets).max() <= tolerance:
        return pose
    # The faces may be in another order.
    if found := pose_by_triangles(Triangles(own), Triangles(theirs), tolerance):
        apart = cKDTree(theirs.vertices).query(moved(own.vertices, found[0]), distance_upper_bound=tolerance)
        return found[0] if np.isfinite(apart[0]).all() else None
    return None
