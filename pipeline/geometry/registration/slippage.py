"""Slippage analysis (Gelfand and Guibas 2004): the motions under which a surface slides along itself."""

import numpy as np
from scipy.linalg import eigh

from pipeline.geometry.registration.moments import dots, lengths
from pipeline.geometry.registration.piece import Piece

STEEP = 0.3  # A point resists a motion that leaves its surface at this sine. Coarse facets stay below it.
# A motion is free if no greater share of the points resists it. Some of a scan's normals are always wrong.
RESISTING, RESISTING_IN_SCAN = 0.002, 0.02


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
    axes = np.broadcast_to(np.eye(3)[:, None], (3, *points.shape))
    fields = np.concatenate([np.cross(axes, points), axes, points[None]])[:kinds]
    slopes, flat = dots(fields, normals), fields.reshape(kinds, -1)
    motions = eigh(slopes @ slopes.T, flat @ flat.T + 1e-9 * np.eye(kinds))[1].T
    speeds = lengths(np.tensordot(motions, fields, 1))
    resists = np.abs(motions @ slopes) > STEEP * np.maximum(speeds, speeds.mean(axis=1, keepdims=True) / 2)
    return int(np.count_nonzero(resists.mean(axis=1) <= (RESISTING_IN_SCAN if piece.is_scan else RESISTING)))
