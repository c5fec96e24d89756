"""The oriented bounding box of least volume, which gives a shape its dimensions whatever its pose.

The least box nearly always lies on a face of the convex hull. So the hull's largest faces are tried as its
base, rotating calipers find the best angle about each, and the axes of the best boxes are tried as bases too.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np

from pipeline.geometry.triangles import cross, first_occurrences, position_keys
from pipeline.geometry.types import Geometry

DIRECTIONS = 160  # The outermost points along these, both ways, stand in for a large shape.
POINTS_AT_ONCE = 4096
BASES, FINALISTS = 24, 3
NEAR_TIE = 1.015  # A box may be this much larger than the least, if it is the one on the drawing.
FLUSH, SAME_START = np.cos(np.radians([2, 8]))
MORE_FLUSH = 0.05  # The share of the hull's area by which a larger box must be more flush with it to win.
SNUG = 1.35  # A box of at most this many times the hull's volume fits a prism or a cylinder.
PADDING = 1e-5  # As a share of the length. It gives a flat shape a volume to minimise.
ROUND = 0.02  # A section is round if its width varies by less than this share.


@dataclass(frozen=True)
class Box:
    axes: np.ndarray  # (3, 3), a rotation whose columns are the directions of the sides
    extents: np.ndarray  # (3,), longest first, in the shape's unit

    @classmethod
    def of(cls, shape: Geometry) -> Self:
        points = shape.vertices.compress(shape.used_vertices(), axis=0)
        if (distinct := first_occurrences(position_keys(points))) is not None:
            points = points.take(distinct, axis=0)  # An STL file repeats each vertex about six times.
        points = points.T.astype(np.float64, order="C")
        points -= points.mean(axis=1, keepdims=True)
        reach = float(np.abs(points).max())
        if reach == 0:
            return cls(np.eye(3), np.zeros(3))
        axes = _least_frame(points / reach)
        extents = np.ptp(axes @ points, axis=1)
        extents[extents < 1e-6 * extents.max()] = 0  # Single precision leaves a plane this thick.
        order = np.argsort(-extents, kind="stable")
        return cls(axes[order].T * [1, 1, np.sign(np.linalg.det(axes[order]))], extents[order])


def rounded(extents: np.ndarray) -> list[float]:
    """Rounds to four significant digits, but never more coarsely than a whole unit."""
    return [float(f"{side:.4g}" if side < 1000 else round(side)) for side in extents]


def _least_frame(points: np.ndarray) -> np.ndarray:
    """Finds the least box of (3, n) centred points, and returns its axes as the rows of a (3, 3) array."""
    hull = _Hull(points)
    frames = hull.frames_on(np.concatenate([hull.largest_faces(BASES), hull.principal_axes, np.eye(3)]))
    volumes = _volumes(frames, hull.corners)
    finalists = frames[np.argsort(volumes)[:FINALISTS]]
    frames = np.concatenate([frames, hull.frames_on(finalists.reshape(-1, 3))])
    volumes = _volumes(frames, hull.corners)
    if volumes.min() > SNUG * hull.volume:
        frames = np.concatenate([frames, _descended(frames[np.argsort(volumes)], hull.corners, points)])
        volumes = _volumes(frames, hull.corners)
    # The hull may leave points out, so all of them judge the last few.
    frames = frames[volumes < NEAR_TIE**2 * volumes.min()]
    volumes = _volumes(frames, points)
    limit = NEAR_TIE * volumes.min()
    # A wedge has two least boxes. The one that more of its faces lie on gives the dimensions on its drawing.
    flush = np.where(volumes <= limit, hull.share_flush_with(frames), -1)
    frame = frames[np.where(flush > flush.max() - MORE_FLUSH, volumes, np.inf).argmin()]
    across_corners = _across_corners(frame, points)
    return across_corners if _volumes(across_corners[None], points)[0] <= limit else frame


def _descended(frames: np.ndarray, corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The first few frames after a pattern search. The least box of a curved shape may lie on no face."""
    # Two frames give the same box if each axis of one is an axis of the other.
    alike = (np.abs(frames[:, None] @ frames.mT).max(axis=3) > SAME_START).all(axis=2)
    frames = frames[~np.triu(alike, 1).any(axis=0)][:FINALISTS]
    touching = _outermost(points.T, (_nudges()[1, ::2] @ frames[:, None]).reshape(-1, 3))
    corners = np.concatenate([corners, touching.T], axis=1)
    for nudges in _nudges():
        nudged = nudges @ frames[:, None]
        frames = nudged[
            np.arange(len(frames)), _volumes(nudged, corners).reshape(len(frames), -1).argmin(axis=1)
        ]
    return frames


@cache
def _nudges() -> np.ndarray:
    """(steps, 27, 3, 3): no rotation, and 26 about the axes and diagonals of a cube. The steps get finer."""
    from scipy.spatial.transform import Rotation

    axes, angles = np.array(list(product((0, 1, -1), repeat=3))), 0.12 * 0.6 ** np.arange(7)
    return np.array([Rotation.from_rotvec(angle * axes).as_matrix() for angle in angles])


def _across_corners(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Rotates a box about a round part's axis to measure across its facets' corners, the true diameter."""
    for axis in range(3):
        u, v, w = np.roll(frame, 2 - axis, axis=0)
        x, y = (along - (along.max() + along.min()) / 2 for along in (u @ points, v @ points))
        far = np.argmax(x * x + y * y)
        radius = np.hypot(x[far], y[far])
        if 0 < radius < (1 + ROUND) * min(x.max(), y.max()):
            cosine, sine = x[far] / radius, y[far] / radius
            return np.array([cosine * u + sine * v, cosine * v - sine * u, w])
    return frame


def _volumes(frames: np.ndarray, points: np.ndarray) -> np.ndarray:
    axes = frames.reshape(-1, 3)
    highest, lowest = np.full(len(axes), -np.inf), np.full(len(axes), np.inf)
    for start in range(0, points.shape[1], POINTS_AT_ONCE):
        block = points[:, start : start + POINTS_AT_ONCE]
        # NumPy reduces quickest when the longer dimension is the contiguous one.
        along = axes @ block if block.shape[1] > len(axes) else (block.T @ axes.T).T
        highest, lowest = np.maximum(highest, along.max(axis=1)), np.minimum(lowest, along.min(axis=1))
    return (highest - lowest + PADDING).reshape(-1, 3).prod(axis=1)


class _Hull:
    """The convex hull of a shape's outermost points."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.spatial import ConvexHull

        variances, axes = np.linalg.eigh(points @ points.T / points.shape[1])
        spreads = np.sqrt(np.abs(variances)) + PADDING
        # Once whitened, a slender or flat shape is as easy as a ball. A speck keeps a plane from being flat.
        whitening = axes / spreads
        speck = 1e-3 * np.concatenate([np.eye(3), -np.eye(3)])
        white = np.concatenate([_outermost(points.T @ whitening, _directions()), speck])
        hull = ConvexHull(white, qhull_options="QJ")
        vertices = (white * spreads) @ axes.T
        self.principal_axes, self.corners = axes.T, vertices[hull.vertices].T.copy()
        self.volume = hull.volume * spreads.prod()
        a, b, c = vertices[hull.simplices].transpose(1, 0, 2)
        crossed = _cross(b - a, c - a)
        self.areas = np.sqrt(np.einsum("fx,fx->f", crossed, crossed)) + 1e-300
        outward = np.where(np.einsum("fx,fx->f", crossed, hull.equations[:, :3] @ whitening.T) < 0, -1, 1)
        self.normals = crossed * (outward / self.areas)[:, None]
        # Each edge once, with the faces on either side. Qhull lists a neighbour opposite each corner.
        face, corner = np.nonzero(hull.neighbors > np.arange(len(a))[:, None])
        self.sides = face, hull.neighbors[face, corner]
        self.edges = vertices[hull.simplices[face, corner - 1]] - vertices[hull.simplices[face, corner - 2]]

    def largest_faces(self, count: int) -> np.ndarray:
        """The normals with the most area. Triangles in one plane, or in parallel ones, count as one."""
        keys = np.abs(self.normals @ [0.31, 0.57, 0.76]).round(6)
        by_area = np.argsort(-self.areas)
        _, first, plane = np.unique(keys[by_area], return_index=True, return_inverse=True)
        return self.normals[by_area[first[np.argsort(-np.bincount(plane, self.areas[by_area]))[:count]]]]

    def frames_on(self, bases: np.ndarray) -> np.ndarray:
        """(bases, 3, 3): the least box on each base. One of its sides follows an edge of the silhouette."""
        facing = bases @ self.normals.T > 1e-4
        base, edge = np.nonzero(facing[:, self.sides[0]] != facing[:, self.sides[1]])
        across = _cross(bases[base], self.edges[edge])
        length = np.sqrt(np.einsum("fx,fx->f", across, across))
        base, across = base[length > 1e-9], (across / (length[:, None] + 1e-300))[length > 1e-9]
        frames = np.stack([_cross(across, bases[base]), across, bases[base]], axis=1)
        widths = np.ptp(self.corners.T.astype("f4") @ frames[:, :2].reshape(-1, 3).T.astype("f4"), axis=0)
        order = np.lexsort(((widths[::2] + PADDING) * (widths[1::2] + PADDING), base))
        return frames[order[np.unique(base[order], return_index=True)[1]]]

    def share_flush_with(self, frames: np.ndarray) -> np.ndarray:
        return (np.abs(frames @ self.normals.T) > FLUSH).any(axis=1) @ self.areas / self.areas.sum()


def _outermost(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Keeps those of (n, 3) points that reach farthest along one of the directions, either way."""
    while len(points) > 2 * len(directions):
        kept = []
        for block in np.array_split(points, len(points) // POINTS_AT_ONCE + 1):
            along = directions.astype(np.float32) @ block.T.astype(np.float32)
            kept.append(block[np.union1d(along.argmax(axis=1), along.argmin(axis=1))])
        points = np.concatenate(kept)
    return points


@cache
def _directions() -> np.ndarray:
    """A Fibonacci lattice on half of the sphere."""
    steps = np.arange(DIRECTIONS) + 0.5
    z, angle = steps / DIRECTIONS, steps * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - z * z)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), z])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.column_stack(cross(a.T, b.T))
