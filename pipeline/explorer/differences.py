"""Two parts in one pose, each coloured by its distance from the other's surface."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.explorer.alignment import at_true_size, best_pose
from pipeline.explorer.scenes import Stage, encoded, for_display, measures_of
from pipeline.explorer.subdivision import subdivided
from pipeline.geometry.registration.congruence import Overlay, overlay
from pipeline.geometry.registration.icp import moved, scale_of
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry

MORE_FACES = 24_000
# From no distance to the largest, in each part's own colour. app.css draws the key in the same ones.
RAMPS = np.array(
    [[(196, 201, 208), (110, 175, 250), (20, 90, 235)], [(196, 201, 208), (253, 185, 80), (235, 70, 20)]]
)
DISPARATE = 1.6  # Parts whose sizes differ more are shown at one size, unless the user says otherwise.
DIFFERENT = 0.05  # A point counts as different from this share of the largest distance.


class Part(NamedTuple):
    geometry: Geometry  # In the unit frame.
    size: float  # The millimetres in one unit.
    centre: np.ndarray


def compared(
    first: Part, second: Part, pose: np.ndarray, same_size: bool | None, known: Overlay | None = None
) -> dict[str, Any]:
    """Returns both scenes on one stage, with `first` in `pose`, and by how much they differ in its mm.

    With `same_size`, the second is scaled to fit the first. `known` is what `duplicates` found of the two.
    """
    fixed, moving = Surface(*first), Surface(*second)
    found = known or overlay(moving, fixed, Tolerance.parse("auto"), True, True)
    if same_size is None:
        same_size = bool(abs(np.log(moving.radius / fixed.radius)) > np.log(DISPARATE))
    laying = _laying(moving, fixed, same_size, found)
    is_as_found = found is not None and not found.mirrored and (same_size or not found.scaled)
    coincide = found is not None and is_as_found and found.exported

    shapes = [_in_frame(first, fixed, np.eye(4)), _in_frame(second, moving, laying)]
    stage = Stage.of(Geometry(np.concatenate([own.vertices[own.used_vertices()] for own in shapes])), pose)
    inverse = np.linalg.inv(laying)

    def from_second(points: np.ndarray) -> np.ndarray:
        return lengths(moving.offsets(moved(points, inverse))) * scale_of(laying)

    def from_first(points: np.ndarray) -> np.ndarray:
        return lengths(fixed.offsets(points))

    painted = [
        subdivided(own, measure, 0 if coincide else MORE_FACES)
        for own, measure in zip(shapes, (from_second, from_first))
    ]
    gaps = [np.where(fine.used_vertices(), distances, 0) for fine, distances in painted]
    largest = max(own.max() for own in gaps)
    # Copies differ by their facets alone, which are no reason to choose one. They get no colour.
    full = np.inf if coincide else max(largest, 1e-4 * fixed.length)
    sampled = np.r_[from_second(fixed.sample[0]), from_first(moved(moving.sample[0], laying))]
    scenes = []
    for part, shape, (fine, _), distances, ramp in zip((first, second), shapes, painted, gaps, RAMPS):
        scene = stage.drawing(fine, _colours(distances / full, ramp), outlined=shape)
        is_worst = distances.max() == largest and largest > DIFFERENT * full
        worst = stage.apply(fine.vertices[[distances.argmax()] if is_worst else []])
        scenes.append(scene | {"worst": encoded(worst, "<f4")} | measures_of(part.geometry, part.size))
    return {
        "scenes": scenes,
        # The pair test probes between the vertices too, and its figure is the one that the lists show.
        "largest": found.hausdorff_distance if found and is_as_found else float(largest * fixed.radius),
        "share": float(np.mean(sampled > DIFFERENT * full)),
        "coincide": coincide,
        "mirrored": found is not None and found.mirrored,
        "sameSize": same_size,
        "scale": scale_of(laying) * fixed.radius / moving.radius,
    }


def _laying(moving: Surface, fixed: Surface, same_size: bool, found: Overlay | None) -> np.ndarray:
    """Returns the pose between the two frames. A mirror image stays one, since that is how it differs."""
    if found is None or found.mirrored:
        return best_pose(moving, fixed, same_size)
    pose = np.linalg.inv(fixed.to_mm) @ found.transform @ moving.to_mm
    return pose if same_size else at_true_size(pose, moving, fixed)


def _in_frame(part: Part, surface: Surface, pose: np.ndarray) -> Geometry:
    shape = for_display(part.geometry)
    vertices = (shape.vertices - surface.moments.centre) / surface.moments.radius
    return replace(shape, vertices=moved(vertices, pose))


def _colours(shares: np.ndarray, ramp: np.ndarray) -> np.ndarray:
    """The root lets a small difference show beside a large one."""
    return np.column_stack([np.interp(np.sqrt(shares), [0.08, 0.5, 1], channel) for channel in ramp.T])
