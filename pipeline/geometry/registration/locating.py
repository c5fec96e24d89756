"""Finds where a piece lies on a shape: spin images propose poses, and ICP on its triangles decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pipeline.geometry.registration.icp import gauss_newton_steps, moved
from pipeline.geometry.registration.moments import dots, lengths
from pipeline.geometry.registration.piece import DETAIL, Piece, Samples, sample_mesh
from pipeline.geometry.registration.spin_images import SpinImages, propose_poses
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.triangles import face_areas

PIECE_ORIGINS, PIECE_PARTNERS = 48, 192
# On as much of a shape as the piece could cover, and at most on the whole of it.
ORIGINS, MOST_ORIGINS, PARTNERS, MOST_PARTNERS = 64, 640, 400, 4096
REACH = 0.7  # Of a descriptor, in diameters of the piece.
# Each round of ICP: how many of the best poses are still in, and how many points judge them.
SCREENING = ((24, 32), (16, 32), (10, 48), (6, 64), (4, 64), (3, 96), (2, 128), (1, 128), (1, 256))
POLISHING = ((1, 512),) * 4


@dataclass(frozen=True)
class Location:
    pose: np.ndarray  # (4, 4), from the piece's frame to the shape's
    distances: np.ndarray  # Of the points that judged it.
    cost: float  # The mean Cauchy loss, which is 0 for a perfect fit.


class Locator:
    """Looks for one piece on one mesh. Poses are in mm, between the centres of the two."""

    def __init__(self, piece: Piece, surface: Surface) -> None:
        self.piece, self.surface = piece, surface

    def screen(self) -> Location:
        """Finds a likely pose quickly."""
        poses = propose_poses(_whole_images(self.piece), self._images, SCREENING[0][0])
        return self.icp(poses, self.piece.probes, SCREENING)

    def transform(self, location: Location) -> np.ndarray:
        """Returns the (4, 4) matrix that lays the piece on the mesh, where their files have them."""
        transform = location.pose.copy()
        transform[:3, 3] += self.surface.centre - transform[:3, :3] @ self.piece.centre
        return transform

    def distances(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return lengths(self._offsets(moved(points, pose)))

    def is_inside_out(self, location: Location) -> bool:
        """Tells whether the piece's faces point against the mesh's, as a shaft's do against its bore's."""
        if self.piece.is_scan:
            return False
        points, normals, _ = self.piece.samples
        faces = self.surface.offsets_and_faces(moved(points[:64], location.pose) / self.surface.radius)[1]
        a, b, c = self.surface.vertices[self.surface.faces[faces].T]
        return bool(np.mean(dots(normals[:64] @ location.pose[:3, :3].T, np.cross(b - a, c - a)) < 0) > 0.8)

    def refine(self, found: Location, attempts: int) -> Location:
        """Polishes a pose, then tries others that begin at the points which it leaves uncovered.

        Most of a machined surface fits in many poses, and only a hole or a keyway tells them apart.
        """
        piece, random = self.piece, np.random.default_rng(0)
        best = self.polish(found.pose)
        for _ in range(attempts):
            misfits = np.flatnonzero(best.distances > max(piece.tolerance / 2, 3.5 * piece.noise))
            if len(misfits) <= 2:
                break
            misfits = random.permutation(misfits)
            others = np.resize(random.permutation(len(piece.probes)), 256)
            some = misfits[: PIECE_PARTNERS // 3]
            images = _piece_images(piece, np.r_[misfits[: PIECE_ORIGINS // 2], others], np.r_[some, others])
            mixed = np.column_stack([others.reshape(-1, 2), np.resize(misfits, 128)]).ravel()
            poses = propose_poses(images, self._images, SCREENING[0][0])
            other = self.polish(self.icp(poses, piece.probes[mixed], SCREENING).pose)
            best = min(best, other, key=lambda location: location.cost)
        return best

    def polish(self, pose: np.ndarray) -> Location:
        pose = self.icp(pose[None], self.piece.probes, POLISHING).pose
        distances = self.distances(self.piece.probes, pose)
        return Location(pose, distances, float(_cauchy(distances, self.piece.precision)))

    def icp(self, poses: np.ndarray, points: np.ndarray, rounds: Sequence[tuple[int, int]]) -> Location:
        """Moves all poses a step and drops the worst, round by round. Far points count for little."""
        piece = self.piece
        for kept, count in rounds:
            poses = poses[:kept]
            positions = moved(points[:count], poses)
            offsets = self._offsets(positions)
            distances = lengths(offsets)
            order = np.argsort(_cauchy(distances, 2 * piece.tolerance), kind="stable")
            scales = 3 * distances.mean(axis=1, keepdims=True) + piece.precision
            centres = poses[:, None, :3, 3]
            steps = gauss_newton_steps(
                (positions - centres) / piece.diameter,
                offsets / piece.diameter,
                1 / (1 + (distances / scales) ** 2) ** 2,
                scaling=False,
            )
            poses = poses.copy()
            poses[:, :3, :3] = steps[:, :3, :3] @ poses[:, :3, :3]
            poses[:, :3, 3] += steps[:, :3, 3] * piece.diameter
            poses, distances = poses[order], distances[order[0]]
        return Location(poses[0], distances, float(_cauchy(distances, piece.precision)))

    def _offsets(self, points: np.ndarray) -> np.ndarray:
        return self.surface.offsets(points / self.surface.radius) * self.surface.radius

    @cached_property
    def _images(self) -> SpinImages:
        piece, vertices, faces = self.piece, self.surface.vertices * self.surface.radius, self.surface.faces
        ratio = max(face_areas(vertices, faces).sum() / piece.samples.area, 2)
        count = min(int(PARTNERS * ratio), MOST_PARTNERS)
        samples = sample_mesh(vertices, faces, count, 1 if piece.is_scan else DETAIL)
        origins = slice(min(int(ORIGINS * ratio), MOST_ORIGINS))
        return SpinImages(samples.points[origins], samples.normals[origins], samples, REACH * piece.diameter)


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
