"""Slippage analysis (Gelfand and Guibas 2004): the motions under which a surface slides along itself."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.transform import Rotation

from pipeline.geometry.registration.icp import poses_of
from pipeline.geometry.registration.moments import dots, lengths, unit
from pipeline.geometry.registration.piece import Piece

STEEP = 0.3  # A point resists a motion that leaves its surface at this sine. Coarse facets stay below it.
# A motion is free if no greater share of the points resists it. Some of a scan's normals are always wrong.
RESISTING, RESISTING_IN_SCAN = 0.002, 0.02
STEPS = 60


def is_plain(piece: Piece) -> bool:
    """Tells whether a piece has no feature to fix its place: a plane, cylinder, sphere, cone, edge or corner.

    Such a surface slides in two ways, or is the same at every size. A turned part slides in only one.
    """
    rigid = _free_motions(piece, 6)
    return rigid >= 2 or _free_motions(piece, 7) > rigid


def is_flat(piece: Piece) -> bool:
    points = piece.samples.points - piece.samples.points.mean(axis=0)
    return bool(np.linalg.svd(points, compute_uv=False)[-1] < piece.tolerance / 2 * len(points) ** 0.5)


def _free_motions(piece: Piece, kinds: int) -> int:
    """Counts them among three rotations, three shifts and, if `kinds` is 7, a change of size."""
    points, normals = piece.details.points / piece.diameter, piece.details.normals
    motions, fields, slopes = _motions(points, normals, kinds)
    speeds = lengths(np.tensordot(motions, fields, 1))
    resists = np.abs(motions @ slopes) > STEEP * np.maximum(speeds, speeds.mean(axis=1, keepdims=True) / 2)
    return int(np.count_nonzero(resists.mean(axis=1) <= (RESISTING_IN_SCAN if piece.is_scan else RESISTING)))


def slides(points: np.ndarray, normals: np.ndarray, diameter: float) -> np.ndarray:
    """Returns (k, 4, 4) poses all along the two motions that these points, in mm, resist least."""
    poses = []
    for turn, shift in _motions(points / diameter, normals, 6)[0][:2].reshape(2, 2, 3):
        if lengths(turn) > lengths(shift) / 2:  # Otherwise the axis is so far away that it is a shift.
            on_axis = np.cross(turn, shift) / dots(turn, turn) * diameter
            angles = np.linspace(0, 2 * np.pi, STEPS, endpoint=False)[1:, None]
            some = poses_of(Rotation.from_rotvec(angles * unit(turn)).as_matrix())
            some[:, :3, 3] = on_axis - some[:, :3, :3] @ on_axis
        else:
            some = poses_of(np.tile(np.eye(3), (STEPS, 1, 1)))
            some[:, :3, 3] = np.linspace(-diameter, diameter, STEPS)[:, None] * unit(shift)
        poses.append(some)
    return np.concatenate(poses)


def _motions(
    points: np.ndarray, normals: np.ndarray, kinds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the motions as rows, the freest first, and each kind's velocities and their normal parts."""
    axes = np.broadcast_to(np.eye(3)[:, None], (3, *points.shape))
    fields = np.concatenate([np.cross(axes, points), axes, points[None]])[:kinds]
    slopes, flat = dots(fields, normals), fields.reshape(kinds, -1)
    return eigh(slopes @ slopes.T, flat @ flat.T + 1e-9 * np.eye(kinds))[1].T, fields, slopes
