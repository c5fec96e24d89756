"""Shaded thumbnails."""

import base64
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from pipeline.explorer.posing import pose_of
from pipeline.geometry import raster
from pipeline.geometry.modality import modality_of
from pipeline.geometry.shading import MARGIN, draw_mesh, fitted, outlined, shades
from pipeline.geometry.types import Geometry
from pipeline.retrieval.geometry_store import GeometryStore

OVERSAMPLING = 2
SHAPES_AT_ONCE = 64

# From z up to the screen (y down, z towards the eye): a view from the front right, and above.
VIEW = (Rotation.from_euler("zx", [-33, -60], degrees=True).as_matrix().T * [1, -1, 1]).astype(np.float32)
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


def embedded_pictures(geometry_store: GeometryStore, rows: np.ndarray, side: int) -> dict[int, str]:
    """Returns a `data:` address of each row's picture, for a page that needs no other file."""
    drawn = map(base64.b64encode, stored_pictures(geometry_store, rows, side))
    return {row: f"data:image/webp;base64,{webp.decode()}" for row, webp in zip(rows.tolist(), drawn)}


def picture(shape: Geometry, pose: np.ndarray, side: int) -> bytes:
    """Renders a square WebP with a clear background. A cloud must have normals."""
    pixels = side * OVERSAMPLING
    rotation = pose @ VIEW
    vertices = fitted(rotation.T @ shape.vertices.T, shape.used_vertices(), pixels)
    if shape.is_cloud:
        assert shape.normals is not None
        radius = pixels * min(MARGIN * 0.8, max(0.008, 0.8 / np.sqrt(len(shape.vertices))))
        # Estimated normals are noisy, so depth takes a share of the shading.
        lit = 0.6 * shades(shape.normals @ rotation) + 0.4 * raster.SHADES * vertices[2] / pixels
        buffer = raster.draw_points(vertices.T, lit.astype(np.int32), radius, pixels)
        shade = outlined(*raster.unpack(buffer), step=0.08)
    else:
        shade = draw_mesh(vertices, shape.faces, pixels)[1]
    image = Image.fromarray(shade)
    image.putpalette(PALETTE.tobytes(), "RGBA")
    stream = io.BytesIO()
    image.convert("RGBA").reduce(OVERSAMPLING).save(stream, "webp", quality=85, method=0)
    return stream.getvalue()
