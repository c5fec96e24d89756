"""A z-buffer in NumPy, so that pictures need no display and no GPU.

Coordinates are in pixels: x to the right, y down, z towards the eye, all within [0, side]. A pixel
of the buffer packs a depth above a shade, so one maximum keeps the nearest surface's shade.
"""

import numpy as np

DEPTH_STEPS = 256  # in one pixel of depth
SHADES = 256
PIXELS_AT_ONCE = 2_000_000


def unpack(buffer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each pixel's depth, and its shade, which is 0 where nothing was drawn."""
    return (buffer >> 8).astype(np.float32) / DEPTH_STEPS, buffer.astype(np.uint8)


def covering_faces(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Drop the faces that lie between pixels, as most of a fine mesh's do. `vertices` is (3, n)."""
    cells = _first_pixel(vertices[0]) << 16 | _first_pixel(vertices[1])
    first, second, third = cells.take(faces).T
    differing = (first ^ second) | (first ^ third)
    return faces.compress((differing >> 16 != 0) & (differing & 0xFFFF != 0), axis=0)


def draw_triangles(corners: np.ndarray, normals: np.ndarray, shades: np.ndarray, side: int) -> np.ndarray:
    """Draws (n, 3, 3) `corners` in `shades` of 1 to 255. `normals` are as long as twice the area."""
    buffer = np.zeros(side * side, np.int32)
    ys = corners[:, :, 1]
    top = _first_pixel(np.minimum(np.minimum(ys[:, 0], ys[:, 1]), ys[:, 2]))
    heights = _first_pixel(np.maximum(np.maximum(ys[:, 0], ys[:, 1]), ys[:, 2])) - top
    seen = np.flatnonzero(np.abs(normals[:, 2]) > 1e-4)
    work = np.cumsum(np.abs(normals[seen, 2]) / 2 + 8 * heights[seen], dtype=np.float64)
    for faces in np.split(seen, np.flatnonzero(np.diff(work // PIXELS_AT_ONCE)) + 1):
        face, y = np.repeat(np.arange(len(faces)), heights[faces]), _ranges(top[faces], heights[faces])
        left, right = _spans(corners[faces], face, y.astype(np.float32) + 0.5)
        widths = right - left
        slopes = -normals[faces, :2] / normals[faces, 2:]
        origin = corners[faces, 0]
        along, down = slopes[face, 0], slopes[face, 1]
        start = origin[face, 2] + along * (left + 0.5 - origin[face, 0]) + down * (y + 0.5 - origin[face, 1])
        step = _ranges(np.zeros_like(widths), widths)
        depth = np.repeat(start.astype(np.float32), widths) + np.repeat(along, widths) * step.astype(
            np.float32
        )
        pixels = np.repeat(y * side + left, widths) + step
        np.maximum.at(buffer, pixels, _pack(depth.clip(0, side), np.repeat(shades[faces][face], widths)))
    return buffer.reshape(side, side)


def draw_points(points: np.ndarray, shades: np.ndarray, radius: float, side: int) -> np.ndarray:
    """Draws each of the (n, 3) points as a small ball. They must keep `radius` clear of the border."""
    buffer = np.zeros(side * side, np.int32)
    dy, dx = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    inside = dx**2 + dy**2 <= radius**2
    dx, dy = dx[inside], dy[inside]
    x, y = points[:, :2].astype(np.int32).T
    depth = points[:, 2:] + np.sqrt(radius**2 - dx**2 - dy**2, dtype=np.float32)
    pixels = (y * side + x)[:, None] + (dy * side + dx)
    np.maximum.at(buffer, pixels.ravel(), _pack(depth, shades[:, None]).ravel())
    return buffer.reshape(side, side)


def _pack(depth: np.ndarray, shades: np.ndarray) -> np.ndarray:
    return (depth * DEPTH_STEPS).astype(np.int32) << 8 | shades


def _first_pixel(edge: np.ndarray) -> np.ndarray:
    """Returns the first pixel whose centre lies at or beyond `edge`."""
    return np.ceil(edge - 0.5).astype(np.int32)


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenates the ranges `start, ..., start + count - 1`."""
    ends = np.cumsum(counts, dtype=np.int32)
    return np.arange(counts.sum(), dtype=np.int32) + np.repeat(starts - (ends - counts), counts)


def _spans(corners: np.ndarray, face: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finds where the line at `y[i]` enters and leaves the triangle `face[i]`."""
    order = np.argsort(corners[:, :, 1], axis=1)
    (x0, x1, x2), (y0, y1, y2) = (np.take_along_axis(corners[:, :, axis], order, 1).T for axis in (0, 1))

    def crossing(xa: np.ndarray, ya: np.ndarray, xb: np.ndarray, yb: np.ndarray) -> np.ndarray:
        slope = (xb - xa) / np.maximum(yb - ya, 1e-6)
        return xa[face] + slope[face] * (y - ya[face])

    long = crossing(x0, y0, x2, y2)
    short = np.where(y < y1[face], crossing(x0, y0, x1, y1), crossing(x1, y1, x2, y2))
    return _first_pixel(np.minimum(long, short)), _first_pixel(np.maximum(long, short))
