"""The pictures that an image model sees of a shape. Cameras are placed in the shape's own frame."""

import numpy as np
from scipy import ndimage

from pipeline.config import Axis, Pose
from pipeline.geometry.frames import frames
from pipeline.geometry.sampling import distinct, draw_from_mesh, spacing
from pipeline.geometry.shading import draw_mesh, fitted
from pipeline.geometry.splatting import draw_discs
from pipeline.geometry.types import Geometry

SIDE = 112
# One camera sees the shape mirrored in each of these ways, which is all that the frame leaves open.
FLIPS = np.array([(1, 1, 1), (-1, -1, 1), (1, -1, -1), (-1, 1, -1)], np.float32)
FRAME_POINTS = 8192
CLOUD_MARGIN, DISC_SPACINGS = 0.07, 1.7
OCCLUSION_BLUR, OCCLUSION_GAIN = 4, 12


def renders(surface: Geometry, cloud: Geometry, pose: Pose, up: Axis) -> np.ndarray:
    """Returns grey pictures on white, (views, SIDE, SIDE), from 0 to 1.

    There are four views with `pose=any`, and otherwise two from above.
    """
    if surface.is_cloud:
        points, normals = distinct(cloud)
    else:  # The cloud's points depend on the mesh's coordinates. These are the same points in any pose.
        points, normals = draw_from_mesh(surface, FRAME_POINTS)
    frame = _signed_frame(points - points.mean(0), normals, pose, "xyz".index(up))
    camera, flips = (_camera(1, 1, 1), FLIPS) if pose == "any" else (_camera(1, -1, 0.75), FLIPS[:2])
    turns = (frame * flips[:, None]) @ camera
    if surface.is_cloud:
        drawn = [_of_cloud(points @ turn, normals @ turn) for turn in turns]
    else:
        drawn = [_of_mesh(surface, turn) for turn in turns]
    return np.array([_finished(*each) for each in drawn], np.float32)


def _signed_frame(points: np.ndarray, normals: np.ndarray, pose: Pose, up: int) -> np.ndarray:
    """Returns the canonical frame with the shape's heavy ends forward. It may mirror the shape."""
    if pose == "aligned":
        return np.roll(np.eye(3, dtype=np.float32), 2 - up, axis=1)
    frame = frames(points[None], normals[None], up if pose == "upright" else None)[0]
    posed = points @ frame
    backward = (posed * posed * posed).sum(0) > 0
    backward[2] &= pose == "any"
    return np.where(backward, -frame, frame)


def _camera(*eye: float) -> np.ndarray:
    """Returns the columns right, down and towards the eye."""
    right = np.cross([0, 0, 1], eye)
    axes = np.column_stack([right, np.cross(right, eye), eye])
    return (axes / np.linalg.norm(axes, axis=0)).astype(np.float32)


def _of_mesh(mesh: Geometry, turn: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws at twice the size, so that edges are smooth."""
    depth, shade = draw_mesh(
        fitted(turn.T @ mesh.vertices.T, mesh.used_vertices(), 2 * SIDE), mesh.faces, 2 * SIDE
    )

    def halved(image: np.ndarray) -> np.ndarray:
        image = image[::2].astype(np.float32) + image[1::2]
        return (image[:, ::2] + image[:, 1::2]) / 4

    covered = halved(shade > 0)
    return halved(depth) / (2 * covered + 1e-6), halved(shade) / (255 * covered + 1e-6), covered


def _of_cloud(points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = fitted(points.T, np.ones(len(points), bool), SIDE, CLOUD_MARGIN).T
    radius = float(np.clip(DISC_SPACINGS * spacing(points), 1, CLOUD_MARGIN * SIDE - 0.5))
    return draw_discs(points, normals, radius, SIDE)


def _finished(depth: np.ndarray, shade: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Darkens what lies behind its surroundings, which shows hollows (Luft et al. 2006)."""
    around = ndimage.gaussian_filter(np.array([depth * covered, covered]), OCCLUSION_BLUR, axes=(1, 2))
    relief = np.tanh((depth - around[0] / (around[1] + 1e-9)) * (OCCLUSION_GAIN / SIDE))
    return (0.9 * covered * shade * (1 + 0.5 * relief.clip(max=0.2)) + 1 - covered).clip(0, 1)
