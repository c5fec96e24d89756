"""Poses from congruent triangles. A piece that was cut from a mesh keeps most of that mesh's triangles."""

from itertools import permutations

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.procrustes import orthogonal_procrustes
from pipeline.geometry.registration.icp import moved, poses_of, procrustes
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.triangles import position_keys
from pipeline.geometry.types import Geometry

STEP = 0.004  # Of the logarithm of a side. Rounding seldom moves a side into the next step.
SEEDS, PARTNERS = 4, 48  # So many of the piece's triangles are each laid on so many of the mesh's.
JUDGES = (
    (400, 12),
    (32, 64),
    (4, 512),
)  # Each round: how many poses are still in, and triangles to judge by.
ORDERS = np.array(list(permutations(range(3))))


class Triangles:
    """A mesh's triangles, each with a word: a hash of the lengths of its sides in mm."""

    def __init__(self, mesh: Geometry) -> None:
        self.corners = mesh.vertices.take(mesh.faces, axis=0)
        a, b, c = (lengths(self.corners[:, end] - self.corners[:, end - 1]) for end in range(3))
        shortest, longest = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
        sides = np.stack([shortest, a + b + c, longest])
        # The odd shift keeps round lengths, such as 1 mm, off the border between two steps.
        self.words = position_keys(np.floor(np.log(sides + 1e-30) / STEP + 0.37).T).astype(np.uint32)


def distinct_words(triangles: Triangles) -> np.ndarray:
    words = np.sort(triangles.words)
    return words[np.r_[True, words[1:] != words[:-1]]]


def pose_by_triangles(piece: Triangles, mesh: Triangles, tolerance: float) -> tuple[np.ndarray, float] | None:
    """Finds the (4, 4) pose that lays most triangles on their like, and the share of all that it so lays."""
    words, counts = np.unique(mesh.words, return_counts=True)
    places = words.searchsorted(piece.words).clip(max=len(words) - 1)
    if len(shared := np.flatnonzero(words[places] == piece.words)) < 3:
        return None
    corners = piece.corners[shared]
    areas = lengths(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    # A rare triangle has few places to try, and a large one fixes a pose well.
    order = np.argsort(counts[places[shared]] / (areas + 1e-30) ** 0.1)
    seeds = shared[order[np.sort(np.unique(places[shared][order], return_index=True)[1])[:SEEDS]]]
    poses = np.concatenate(
        [
            _overlays(piece.corners[seed], mesh.corners[mesh.words == piece.words[seed]], tolerance)
            for seed in seeds
        ]
    )
    centres = np.random.default_rng(0).permutation(corners.mean(axis=1))
    tree = cKDTree(mesh.corners[np.isin(mesh.words, piece.words[shared])].mean(axis=1), balanced_tree=False)
    for kept, count in JUDGES if len(poses) else ():
        apart, nearest = tree.query(moved(centres[:count], poses[:kept]), distance_upper_bound=tolerance)
        order = np.argsort(np.minimum(apart, tolerance).mean(axis=1), kind="stable")
        poses = poses[order]
    if not len(poses) or (laid := np.flatnonzero(np.isfinite(apart[order[0]]))).size < 3:
        return None
    pose, points = poses[0], centres[laid]
    if np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[1] > 10 * tolerance:  # Not in one line.
        pose = procrustes(points, tree.data[nearest[order[0], laid]], 1, 1.0)
    return pose, len(laid) / apart.shape[1] * len(shared) / len(piece.words)


def _overlays(own: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
    """Returns every (4, 4) pose that lays a triangle's (3, 3) corners on those of one of the `others`."""
    others = others[:: len(others) // PARTNERS + 1][:, ORDERS].reshape(-1, 3, 3)
    centre, centres = own.mean(axis=0), others.mean(axis=1)
    poses = poses_of(orthogonal_procrustes((others - centres[:, None]).mT @ (own - centre), 1))
    poses[:, :3, 3] = centres - poses[:, :3, :3] @ centre
    return poses[lengths(moved(own, poses) - others).max(axis=1) < tolerance]
