"""A piece of a surface, as a mesh or a scan, ready to be looked for on other shapes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.registration.moments import dots, lengths, unit
from pipeline.geometry.registration.shared_triangles import Triangles
from pipeline.geometry.triangles import (
    face_areas,
    first_occurrences,
    is_closed,
    position_keys,
    proper,
    welding,
)
from pipeline.geometry.types import Geometry

SAMPLES = 2048
DETAIL = 0.6  # The power of a face's area by which detail is sampled.
FACETING = 0.004  # How far two meshes of one surface lie apart, as a share of the root of its area.
ROUNDING = 1e-4
FEWEST_SCAN_POINTS, MOST_SCAN_POINTS = 32, 8192
NEIGHBOURHOODS = (12, 24, 48, 96, 192)  # A scan's normals are fitted to the first that is flat enough:
FLAT_ENOUGH = 0.22  # its thickness over its width.
ROUND = 0.45


class Samples(NamedTuple):
    """Points spread evenly by area. Any prefix is a fair sample."""

    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3), of unit length and either sign
    area: float


def sample_mesh(vertices: np.ndarray, faces: np.ndarray, count: int, power: float = 1.0) -> Samples:
    """Draws from each face in proportion to its area to this `power`. Below 1, fine detail gets more."""
    random, areas = np.random.default_rng(0), face_areas(vertices, faces)
    running = np.cumsum(areas**power)
    marks = (np.arange(count) + random.random(count)) * (running[-1] * (1 - 1e-12) / count)
    chosen = random.permutation(running.searchsorted(marks, side="right"))
    a, b, c = vertices.take(faces.take(chosen, axis=0).T, axis=0)
    depth, across = np.sqrt(random.random((count, 1))), random.random((count, 1))
    points = a + depth * (across * (b - a) + (1 - across) * (c - a))
    return Samples(points, unit(np.cross(b - a, c - a)), float(areas.sum()))


def diameter_of(points: np.ndarray) -> float:
    """Nearly the greatest distance between two of the points."""
    end = points[lengths(points - points.mean(axis=0)).argmax()]
    other = points[lengths(points - end).argmax()]
    return float(lengths(points - other).max())


class Piece:
    """Lengths are in mm, about the piece's own `centre`."""

    def __init__(self, geometry: Geometry) -> None:
        self.centre = geometry.vertices[geometry.used_vertices()].mean(axis=0)
        self.vertices, self.faces = geometry.vertices - self.centre, geometry.faces
        if geometry.is_cloud:
            self.samples, self.measured, self.noise = sample_scan(self.vertices)
        else:
            self.samples, self.noise = sample_mesh(self.vertices, self.faces, SAMPLES), 0.0
            self.measured = self.samples.points
        self.diameter = diameter_of(self.samples.points)
        self.is_scan = geometry.is_cloud
        self.probes = self.measured if self.is_scan else self.details.points
        # Within this distance a point lies on a surface. Finer differences than `precision` mean nothing.
        self.tolerance = max(FACETING * self.samples.area**0.5, 3 * self.noise)
        self.precision = max(ROUNDING * self.diameter, 2 * self.noise)

    @cached_property
    def is_closed(self) -> bool:
        """Whether it is the whole surface of a solid."""
        return not self.is_scan and is_closed(proper(welding(self.vertices)[self.faces]))

    @cached_property
    def triangles(self) -> Triangles:
        return Triangles(Geometry(self.vertices, self.faces))

    @cached_property
    def details(self) -> Samples:
        """Samples that favour small faces, such as the wall of a hole, which fix a pose."""
        return sample_mesh(self.vertices, self.faces, SAMPLES, DETAIL) if len(self.faces) else self.samples


def sample_scan(cloud: np.ndarray) -> tuple[Samples, np.ndarray, float]:
    """Returns smoothed samples of a cloud, the same points as they were measured, and their noise."""
    random = np.random.default_rng(0)
    cloud = cloud[random.permutation(len(cloud))[:MOST_SCAN_POINTS]]
    if (first := first_occurrences(position_keys(cloud))) is not None:
        cloud = cloud[first]
    if len(cloud) < FEWEST_SCAN_POINTS:
        raise UnreadableShape(
            f"it has too few points to be a surface: {len(cloud)}, and {FEWEST_SCAN_POINTS} are needed"
        )
    extents = np.linalg.svd(cloud - cloud.mean(axis=0), compute_uv=False)
    if extents[1] < 1e-6 * extents[0]:
        raise UnreadableShape("its points lie in a line, which is no surface")
    tree = cKDTree(cloud)
    flatness = {}
    for count in NEIGHBOURHOODS:
        spreads = _local_planes(tree, cloud[:128], count)[2]
        flatness[count] = np.median(spreads[:, 0] / spreads[:, 1])
        if flatness[count] < FLAT_ENOUGH:
            break
    # A wire that is thinner than the noise is flat nowhere, and few neighbours would hide its noise.
    count = min(flatness, key=flatness.__getitem__) if min(flatness.values()) < ROUND else NEIGHBOURHOODS[-2]
    measured = cloud[:SAMPLES]
    centres, normals, spreads = _local_planes(tree, measured, count)
    points = measured - normals * dots(measured - centres, normals)[:, None]
    # Points that are spread evenly over a disc of radius r have a spread of r / 2 along each axis.
    areas = 4 * np.pi * spreads[:, 1] * spreads[:, 2] / min(count, len(cloud))
    areas = np.minimum(areas, 4 * np.median(areas))
    order = np.argsort(random.exponential(size=len(points)) / areas)
    samples = Samples(points[order], normals[order], float(areas.mean() * len(cloud)))
    return samples, measured[order], float(np.quantile(spreads[:, 0], 0.35))


def _local_planes(tree: cKDTree, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fits a plane to each point's neighbours: its centre, its normal, and the spreads, thinnest first."""
    near = tree.data[tree.query(points, min(count, tree.n))[1]]
    centres = near.mean(axis=1)
    near -= centres[:, None]
    variances, axes = np.linalg.eigh(near.mT @ near / near.shape[1])
    return centres, axes[..., 0], np.sqrt(np.abs(variances)) + 1e-9 * (tree.maxes - tree.mins).max()
