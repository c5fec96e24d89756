"""Shaded drawings of meshes, in the coordinates of `raster`."""

import numpy as np

from pipeline.geometry import raster

MARGIN = 0.05
LIGHT = np.array([-0.42, -0.72, 0.55], np.float32)
OUTLINED_STEP = 0.015  # The least jump in depth that gets a line, as a share of the picture's side.


def fitted(vertices: np.ndarray, used: np.ndarray, side: int, margin: float = MARGIN) -> np.ndarray:
    """Scales (3, n) vertices to fill the picture. Depth gets its own scale only where it would not fit."""
    counted = vertices if used.all() else vertices.compress(used, axis=1)
    low, high = counted.min(1, keepdims=True), counted.max(1, keepdims=True)
    extents = np.maximum(high - low, max((high - low)[:2].max(), 1e-12))
    scaled = (vertices - (low + high) / 2) * (side * (1 - 2 * margin) / extents) + side / 2
    return scaled.clip(0, side).astype(np.float32, copy=False)


def draw_mesh(vertices: np.ndarray, faces: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the depth and the outlined shade of each pixel. `vertices` come from `fitted`."""
    corners = vertices.T[raster.covering_faces(vertices, faces)]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    depth, shade = raster.unpack(raster.draw_triangles(corners, normals, shades(normals), side))
    return depth, outlined(depth, shade, OUTLINED_STEP)


def shades(normals: np.ndarray) -> np.ndarray:
    """Shades (n, 3) normals. Both sides are lit alike, since files often wind faces at random."""
    facing = normals / np.copysign(np.linalg.norm(normals, axis=1) + 1e-20, normals[:, 2])[:, None]
    light = 0.27 + 0.58 * np.maximum(facing @ LIGHT, 0) + 0.17 * facing[:, 2]
    return (255 * light.clip(0, 1)).astype(np.int32)


def outlined(depth: np.ndarray, shade: np.ndarray, step: float) -> np.ndarray:
    """Darkens the near side of each jump in depth, which shows a hole in front of a like surface."""
    middle = 2 * depth[1:-1, 1:-1] - step * len(depth)
    edge = (middle > depth[:-2, 1:-1] + depth[2:, 1:-1]) | (middle > depth[1:-1, :-2] + depth[1:-1, 2:])
    inner = shade[1:-1, 1:-1]
    inner[edge] = inner[edge] // 4 + 1
    return shade
