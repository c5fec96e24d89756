"""Shaded thumbnails."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from pipeline.explorer import raster
from pipeline.explorer.posing import pose_of
from pipeline.geometry.modality import modality_of
from pipeline.geometry.types import Geometry
from pipeline.retrieval.geometry_store import GeometryStore

OVERSAMPLING = 2
MARGIN = 0.05
SHAPES_AT_ONCE = 64

# From z up to the screen (y down, z towards the eye): a view from the front right, and above.
VIEW = (Rotation.from_euler("zx", [-33, -60], degrees=True).as_matrix().T * [1, -1, 1]).astype(np.float32)
LIGHT = np.array([-0.42, -0.72, 0.55], np.float32)
_STEEL = np.array([(24, 33, 50), (88, 106, 134), (158, 175, 199), (230, 237, 246)])
PALETTE = np.column_stack(
    [np.interp(range(raster.SHADES), [0, 85, 170, 255], channel) for channel in _STEEL.T]
    + [255 * (np.arange(raster.SHADES) > 0)]
).astype(np.uint8)


def stored_pictures(geometry_store: GeometryStore, rows: np.ndarray, side: int) -> Iterator[bytes]:
    """Yields a picture of each row, `side` pixels square."""
    for start in range(0, len(rows), SHAPES_AT_ONCE):
        some = rows[start : start + SHAPES_AT_ONCE]
        for surface, cloud in zip(geometry_store.surfaces(some), geometry_store.clouds(some)):
            pose = pose_of(surface, cloud.vertices, geometry_store.run.metrics["settings"])
            yield picture(modality_of(surface).drawing(surface, cloud), pose, side)


def picture(shape: Geometry, pose: np.ndarray, side: int) -> bytes:
    """Renders a square WebP with a clear background. A cloud must have normals."""
    pixels = side * OVERSAMPLING
    rotation = pose @ VIEW
    vertices = _fitted(rotation.T @ shape.vertices.T, shape.used_vertices(), pixels)
    if shape.is_cloud:
        assert shape.normals is not None
        radius = pixels * min(MARGIN * 0.8, max(0.008, 0.8 / np.sqrt(len(shape.vertices))))
        # Estimated normals are noisy, so depth takes a share of the shading.
        shades = 0.6 * _shades(shape.normals @ rotation) + 0.4 * raster.SHADES * vertices[2] / pixels
        buffer = raster.draw_points(vertices.T, shades.astype(np.int32), radius, pixels)
    else:
        corners = vertices.T[raster.covering_faces(vertices, shape.faces)]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        buffer = raster.draw_triangles(corners, normals, _shades(normals), pixels)
    image = Image.fromarray(_outlined(*raster.unpack(buffer), step=0.08 if shape.is_cloud else 0.015))
    image.putpalette(PALETTE.tobytes(), "RGBA")
    stream = io.BytesIO()
    image.convert("RGBA").reduce(OVERSAMPLING).save(stream, "webp", quality=85, method=0)
    return stream.getvalue()


def _fitted(vertices: np.ndarray, used: np.ndarray, side: int) -> np.ndarray:
    """Scales (3, n) vertices to fill the picture. Depth gets its own scale only where it would not fit."""
    counted = vertices if used.all() else vertices.compress(used, axis=1)
    low, high = counted.min(1, keepdims=True), counted.max(1, keepdims=True)
    extents = np.maximum(high - low, max((high - low)[:2].max(), 1e-12))
    fitted = (vertices - (low + high) / 2) * (side * (1 - 2 * MARGIN) / extents) + side / 2
    return fitted.clip(0, side).astype(np.float32, copy=False)


def _shades(normals: np.ndarray) -> np.ndarray:
    """Shades (n, 3) normals. Both sides are lit alike, since files often wind faces at random."""
    facing = normals / np.copysign(np.linalg.norm(normals, axis=1) + 1e-20, normals[:, 2])[:, None]
    light = 0.27 + 0.58 * np.maximum(facing @ LIGHT, 0) + 0.17 * facing[:, 2]
    return (255 * light.clip(0, 1)).astype(np.int32)


def _outlined(depth: np.ndarray, shade: np.ndarray, step: float) -> np.ndarray:
    """Darken the near side of each jump in depth, which shows a hole in front of a like surface."""
    middle = 2 * depth[1:-1, 1:-1] - step * len(depth)
    edge = (middle > depth[:-2, 1:-1] + depth[2:, 1:-1]) | (middle > depth[1:-1, :-2] + depth[1:-1, 2:])
    inner = shade[1:-1, 1:-1]
    inner[edge] = inner[edge] // 4 + 1
    return shade
