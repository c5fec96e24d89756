"""The RMS surface distance of two shapes once pose, mirroring and size are taken out. Search ranks by it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.geometry.registration.icp import Round, moved, multistart_icp, poses_of, rms_distances, scale_of
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.starts import likely_rotations
from pipeline.geometry.registration.surface import Surface

CLOSE = 0.1  # In radii. A part and the same part a third longer are about this far apart.
FINE = 0.03  # Smaller distances are measured with more care.
ROUNDS = [Round(10, 32, 2 * CLOSE), Round(2, 64, 1.3 * CLOSE), Round(1, 96)]
FINE_PROBES, PROBES = 224, 128
PROPORTION_WEIGHT = 0.1
NEIGHBOURS = 8  # A probe's normal is compared with the most alike of this many, so that edges may shift.
PARALLEL, SAME_FACE = np.cos(np.radians([4, 28], dtype=np.float32))


class Cloud(Surface):
    """A shape's sampled points and their normals, which cost the same to compare whatever its mesh."""

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        assert self._normals is not None
        return self.vertices, self._normals

    @cached_property
    def flatness(self) -> float:
        """Estimates the share of the area on planes, where normals that are roughly alike are parallel."""
        normals = self.sample[1]
        cosines = np.abs(normals[: 2 * PROBES] @ normals[: 8 * PROBES].T)
        parallel, alike = ((cosines > least).sum(axis=0, dtype=np.int16) for least in (PARALLEL, SAME_FACE))
        return float(np.mean(parallel / np.maximum(alike, 1)))

    def angles_to(self, other: Cloud, pose: np.ndarray) -> np.ndarray:
        """Returns the (PROBES,) angles in degrees between normals that `pose` lays beside each other."""
        points, normals = (part[:PROBES] for part in self.sample)
        nearest = other._points.query(moved(points, pose), min(NEIGHBOURS, len(other.vertices)))[1]
        cosines = np.einsum("pkx,px->pk", other.sample[1][nearest], normals @ pose[:3, :3].T) / scale_of(pose)
        return np.degrees(np.arccos(np.abs(cosines).max(axis=1).clip(max=1)))


@dataclass(frozen=True)
class Registration:
    rms_distance: float  # Between the aligned surfaces, in radii.
    pose: np.ndarray  # It lays `stored` over `query`.
    stored: Cloud
    query: Cloud

    def share_tilted(self, least: float, most: float = 90) -> float:
        """Returns the share of the surfaces whose normals differ by between these angles, in degrees."""
        return float(np.mean((self._angles > least) & (self._angles <= most)))

    @cached_property
    def _angles(self) -> np.ndarray:
        there = self.stored.angles_to(self.query, self.pose)
        return np.r_[there, self.query.angles_to(self.stored, np.linalg.inv(self.pose))]


def register(query: Surface, sampled: Cloud, stored: Cloud, limit: float = CLOSE) -> Registration | None:
    """Aligns the shapes by ICP and measures their RMS surface distance. Over `limit`, it gives None.

    The stored points are measured against the query's own triangles, which is exact. The other way, only
    what lies beyond the gaps between those points counts. `sampled` is the query's cloud, for its normals.
    """
    # Slender or flat shapes are all near one another in radii, so their proportions count too.
    stretches = np.log((query.moments.extents + 0.02) / (stored.moments.extents + 0.02))
    if (proportions := PROPORTION_WEIGHT * np.ptp(stretches)) > limit:
        return None
    points = stored.vertices
    pose, error = multistart_icp(
        points, query, poses_of(likely_rotations(stored, query, None)), ROUNDS, scaling=True
    )
    if np.hypot(error, proportions) > limit + 0.1 * CLOSE:
        return None
    outward = rms_distances(points[-(FINE_PROBES if error < FINE else PROBES) :], query, pose[None])[0]
    inward = lengths(stored.offsets(moved(query.sample[0][:PROBES], np.linalg.inv(pose))))
    missing = np.sqrt(np.mean(np.maximum(inward - stored.spacing / 2, 0) ** 2)) * scale_of(pose)
    rms_distance = float(np.linalg.norm([outward, missing, proportions]))
    return Registration(rms_distance, pose, stored, sampled) if rms_distance <= limit else None
