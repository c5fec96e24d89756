"""Finds where a piece lies on a mesh: spin images propose poses, and ICP on its triangles decides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.registration.icp import gauss_newton_steps, moved
from pipeline.geometry.registration.moments import dots, lengths
from pipeline.geometry.registration.piece import DETAIL, Piece, Samples, sample_mesh
from pipeline.geometry.registration.shared_triangles import Triangles, pose_by_triangles
from pipeline.geometry.registration.slippage import slides
from pipeline.geometry.registration.spin_images import SpinImages, propose_poses
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.types import Geometry

PIECE_ORIGINS, PIECE_PARTNERS = 48, 160
# The mesh's samples of each kind: on as much area as the piece has, and at most on the whole.
ORIGINS, MOST_ORIGINS = 40, 512
PARTNERS, MOST_PARTNERS = 300, 3072
DISCS, MOST_DISCS = 1500, 12_000
REACH = 0.7  # Of a descriptor, in diameters of the piece.
# Each round of ICP: how many of the best poses are still in, and how many points judge them.
SCREENING = ((20, 32), (12, 32), (8, 48), (5, 64), (3, 64), (2, 96), (1, 256))
SLIDING = ((120, 24), *SCREENING[2:])
POLISHING = ((1, 128), (1, 128), (1, 256), (1, 256))
UNCOVERED = 100
PROBES, SCAN_PROBES = 512, 1024

Offsets = Callable[[np.ndarray], np.ndarray]  # From a surface's nearest points to (..., 3) points.


@dataclass(frozen=True)
class Location:
    pose: np.ndarray  # (4, 4), in mm: from the piece about its centre to the mesh where its file has it.
    distances: np.ndarray  # Of the first of the piece's probes.

    def cost(self, piece: Piece) -> float:
        """Returns 0 for a perfect fit. Facets that are in step must not outweigh a hole that is not."""
        uncovered = 0 if piece.is_scan else UNCOVERED * np.mean(self.distances > piece.tolerance)
        return float(_cauchy(self.distances, piece.precision) + uncovered)


class Locator:
    """Looks for one piece on one mesh, whose area is known. Lengths are in mm."""

    def __init__(self, piece: Piece, mesh: Geometry, area: float) -> None:
        self.piece, self.mesh, self._ratio = piece, mesh, max(area / piece.samples.area, 2)

    def by_triangles(self) -> tuple[Location, float] | None:
        """Finds the pose, if the piece was cut from this mesh, and the share of triangles that show it."""
        piece = self.piece
        if found := pose_by_triangles(piece.triangles, Triangles(self.mesh), 3 * piece.precision):
            return Location(found[0], self.distances(piece.probes[:PROBES], found[0])), found[1]
        return None

    def screen(self) -> Location:
        """Finds a likely pose quickly, on samples of the mesh."""
        return self._best_of(_whole_images(self.piece), self.piece.probes)

    def polish(self, found: Location) -> Location:
        """Settles a pose on the triangles."""
        probes = self.piece.probes[: SCAN_PROBES if self.piece.is_scan else PROBES]
        pose = self._icp(found.pose[None], probes, POLISHING, self._from_triangles).pose
        return Location(pose, self.distances(probes, pose))

    def retry(self, best: Location, attempts: int) -> Location:
        """Slides a polished pose, then proposes others from the points that it leaves uncovered.

        Most of a machined surface fits in many poses, and only a hole or a keyway tells them apart.
        """
        piece, random = self.piece, np.random.default_rng(0)
        for attempt in range(attempts):
            fits = best.distances <= max(piece.tolerance / 4, 3.5 * piece.noise)
            if fits.mean() >= 0.998:
                break
            misfits, others = random.permutation(np.flatnonzero(~fits)), random.integers(len(fits), size=256)
            mixed = piece.probes[np.column_stack([others[:128], np.resize(misfits, 128)]).ravel()]
            if attempt == 0 and fits.mean() > 0.5:
                points, normals = (values[: len(fits)][fits] for values in piece.details[:2])
                poses = best.pose @ slides(points, normals, piece.diameter)
                other = self.polish(self._icp(poses, mixed, SLIDING, self._from_discs))
            else:
                origins, partners = misfits[: PIECE_ORIGINS // 2], misfits[: PIECE_PARTNERS // 3]
                images = _piece_images(piece, np.r_[origins, others], np.r_[partners, others])
                other = self.polish(self._best_of(images, mixed))
            best = min(best, other, key=lambda location: location.cost(piece))
        return best

    def distances(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return lengths(self._from_triangles(moved(points, pose)))

    def is_inside_out(self, location: Location) -> bool:
        """Tells whether the piece's faces point against the mesh's, as a shaft's do against its bore's."""
        if self.piece.is_scan:
            return False
        surface, (points, normals, _) = self._surface, self.piece.samples
        placed = (moved(points[:64], location.pose) - surface.centre) / surface.radius
        a, b, c = surface.vertices[surface.faces[surface.offsets_and_faces(placed)[1]].T]
        return bool(np.mean(dots(normals[:64] @ location.pose[:3, :3].T, np.cross(b - a, c - a)) < 0) > 0.8)

    def _best_of(self, images: SpinImages, points: np.ndarray) -> Location:
        poses = propose_poses(images, self._images, SCREENING[0][0])
        return self._icp(poses, points, SCREENING, self._from_discs)

    def _icp(
        self, poses: np.ndarray, points: np.ndarray, rounds: Sequence[tuple[int, int]], offsets_of: Offsets
    ) -> Location:
        """Moves all poses a step and drops the worst, round by round. Far points count for little."""
        piece = self.piece
        for kept, count in rounds:
            poses = poses[:kept].copy()
            positions = moved(points[:count], poses)
            offsets = offsets_of(positions)
            distances = lengths(offsets)
            scales = 3 * distances.mean(axis=1, keepdims=True) + piece.precision
            steps = gauss_newton_steps(
                (positions - poses[:, None, :3, 3]) / piece.diameter,
                offsets / piece.diameter,
                1 / (1 + (distances / scales) ** 2) ** 2,  # The weights of Geman and McClure.
                scaling=False,
            )
            poses[:, :3, :3] = steps[:, :3, :3] @ poses[:, :3, :3]
            poses[:, :3, 3] += steps[:, :3, 3] * piece.diameter
            order = np.argsort(_cauchy(distances, 2 * piece.tolerance), kind="stable")
            poses = poses[order]
        return Location(poses[0], distances[order[0]])

    def _from_triangles(self, points: np.ndarray) -> np.ndarray:
        surface = self._surface
        return surface.offsets((points - surface.centre) / surface.radius) * surface.radius

    def _from_discs(self, points: np.ndarray) -> np.ndarray:
        """Measures from a small disc at the nearest sample, which is far quicker than from slim triangles."""
        centres, normals, area = self._samples
        nearest = self._tree.query(points, eps=0.3)[1]
        offsets, normals = points - centres[nearest], normals[nearest]
        along = offsets - normals * dots(offsets, normals)[..., None]
        radius = 1.2 * (area / len(centres)) ** 0.5
        return offsets - along * np.minimum(1, radius / (lengths(along) + 1e-30))[..., None]

    @cached_property
    def _samples(self) -> Samples:
        count, power = min(int(DISCS * self._ratio), MOST_DISCS), 1 if self.piece.is_scan else DETAIL
        return sample_mesh(self.mesh.vertices, self.mesh.faces, count, power)

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self.mesh)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self._samples.points, balanced_tree=False, compact_nodes=False)

    @cached_property
    def _images(self) -> SpinImages:
        points, normals, area = self._samples
        origins = slice(min(int(ORIGINS * self._ratio), MOST_ORIGINS))
        partners = slice(min(int(PARTNERS * self._ratio), MOST_PARTNERS))
        samples = Samples(points[partners], normals[partners], area)
        return SpinImages(points[origins], normals[origins], samples, REACH * self.piece.diameter)


@lru_cache(maxsize=4)
def _whole_images(piece: Piece) -> SpinImages:
    every = np.arange(len(piece.probes))
    return _piece_images(piece, every, every)


def _piece_images(piece: Piece, origins: np.ndarray, partners: np.ndarray) -> SpinImages:
    """Describes the first of the piece's `origins` from both sides, as no normal's sign can be trusted."""
    points, normals, area = piece.details
    origins, partners = origins[:PIECE_ORIGINS], partners[:PIECE_PARTNERS]
    both = np.tile(points[origins], (2, 1)), np.concatenate([normals[origins], -normals[origins]])
    return SpinImages(*both, Samples(points[partners], normals[partners], area), REACH * piece.diameter)


def _cauchy(distances: np.ndarray, scale: float) -> np.ndarray:
    return np.log1p((distances / scale) ** 2).mean(axis=-1)
