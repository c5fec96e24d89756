"""Finds which bodies of an assembly are instances of one part."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from pipeline.geometry.bodies import split_bodies, submesh
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry

SAME_RADIUS = 1e-3  # Rounding changes the logarithm of a body's radius by far less.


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
        for part in (part for near in (0, -1, 1) for part in alike[len(faces), step + near]):
            if np.abs(part.surface.moments.extents / surface.moments.extents - 1).max() > SAME_RADIUS:
                continue
            if (found := overlay(part.surface, surface, Tolerance(auto=True))) and found.exact:
                placement = found.transform
                break
        else:
            part, placement = Part(faces, surface), np.eye(4)
            parts.append(part)
            alike[len(faces), step].append(part)
        part.first_faces.append(int(faces[0]))
        part.placements.append(placement)
    return parts
