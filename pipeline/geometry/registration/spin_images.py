"""Proposes poses of a piece on a shape, from local descriptors at true size.

A point's descriptor is the set of point pair features (Drost et al. 2010) that it forms with the points about
it, much like a spin image (Johnson and Hebert 1999). A point of the piece matches a point of the shape whose
set contains its own. That fixes a pose but for the spin about the normal, which a circular correlation finds.
"""

import numpy as np

from pipeline.geometry.registration.moments import unit
from pipeline.geometry.registration.piece import Samples

DISTANCES, ELEVATIONS, TWISTS, SLANTS = 16, 13, 4, 3
CELLS = DISTANCES * ELEVATIONS * TWISTS * SLANTS
BEYOND = CELLS  # The cell of all pairs that are out of reach.
SPINS = 32


def frames_of(normals: np.ndarray) -> np.ndarray:
    """Returns (n, 3, 3) rotations whose last rows are the normals."""
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    return np.stack([first, np.cross(normals, first), normals], axis=1)


class SpinImages:
    """The descriptors of some `origins` with their `normals`, made of the `samples` within `reach`."""

    def __init__(self, origins: np.ndarray, normals: np.ndarray, samples: Samples, reach: float) -> None:
        self.origins, self.frames, self.points = origins, frames_of(normals), samples.points
        a, b = ((points / reach).astype(np.float32) for points in (origins, samples.points))
        m, n = normals.astype(np.float32), samples.normals.astype(np.float32)
        ones_a, ones_b = np.ones((len(a), 1), np.float32), np.ones((len(b), 1), np.float32)

        def own(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return (first * second).sum(axis=1, keepdims=True)

        distance = np.hstack([-2 * a, own(a, a), ones_a]) @ np.hstack([b, ones_b, own(b, b)]).T
        np.sqrt(np.maximum(distance, 1e-8, out=distance), out=distance)
        elevation = np.hstack([m, -own(a, m)]) @ np.hstack([b, ones_b]).T / distance
        slant = np.abs(np.hstack([-a, ones_a]) @ np.hstack([n, own(b, n)]).T / distance)
        twist = np.abs(m @ n.T)
        cells = np.minimum(distance * DISTANCES, DISTANCES).astype(np.int16) * np.int16(ELEVATIONS)
        cells += (elevation.clip(-1, 1) * (ELEVATIONS // 2) + ELEVATIONS / 2).astype(np.int16)
        cells *= TWISTS
        for bound in np.cos(np.radians([18, 45, 72], dtype=np.float32)):
            cells += twist > bound
        cells *= SLANTS
        for bound in np.cos(np.radians([35, 72], dtype=np.float32)):
            cells += slant > bound
        self.cells = np.minimum(cells, BEYOND, out=cells)  # (origins, samples)
        self.occupied = np.zeros((len(a), CELLS + 1), np.float32)
        self.occupied[np.arange(len(a))[:, None], cells] = 1
        self.occupied[:, BEYOND] = 0

    def spins(self, which: np.ndarray) -> np.ndarray:
        """Returns the (which, samples) bearing of each sample about these origins' normals, in steps."""
        axes = self.frames[which, :2]
        x, y = (axes @ self.points.T - axes @ self.origins[which, :, None]).astype(np.float32).swapaxes(0, 1)
        return (np.arctan2(y, x) * np.float32(SPINS / (2 * np.pi)) + np.float32(SPINS + 0.5)).astype(
            np.int16
        ) % SPINS


def propose_poses(piece: SpinImages, shape: SpinImages, count: int) -> np.ndarray:
    """Returns (count, 4, 4) poses or fewer, the likeliest first.

    The second half of the piece's origins must repeat the first with the normals reversed.
    """
    # A feature that nearly every point has, as those of a plane do, says little.
    rarity = 0.3 - np.log(shape.occupied.mean(axis=0) + 0.05, dtype=np.float32)
    rarity[BEYOND] = 0
    wanted = piece.occupied * rarity
    contained = (wanted / (wanted.sum(axis=1, keepdims=True) + 1e-9)) @ shape.occupied.T
    partners = np.argsort(-contained, axis=1)[:, :2].ravel()
    own = np.arange(len(contained)).repeat(2)
    best = np.argsort(-contained[own, partners], kind="stable")[: 2 * count]
    own, partners = own[best], partners[best]

    # For each pair of origins and each cell, one bit for each bearing at which the shape has a sample.
    pairs = np.arange(len(own))[:, None]
    bearings = np.zeros(len(own) * (CELLS + 1), np.uint32)
    bits = np.uint32(1) << shape.spins(partners).astype(np.uint32)
    np.bitwise_or.at(bearings, (pairs * (CELLS + 1) + shape.cells[partners]).ravel(), bits.ravel())
    exact = bearings[pairs * (CELLS + 1) + piece.cells[own]]
    exact = _rolled(exact, piece.spins(own).astype(np.uint32))
    near = exact | _rolled(exact, np.uint32(1)) | _rolled(exact, np.uint32(SPINS - 1))
    hits = _unpacked(exact) + _unpacked(near)
    weights = rarity[piece.cells[own]]
    votes = ((weights / (weights.sum(axis=1, keepdims=True) + 1e-9))[:, None] @ hits.astype(np.float32))[:, 0]
    best = np.argsort(-votes.max(axis=1), kind="stable")[:count]
    own, partners, angles = own[best], partners[best], votes[best].argmax(axis=1) * (2 * np.pi / SPINS)

    spin = np.tile(np.eye(3), (len(own), 1, 1))
    spin[:, 0, 0] = spin[:, 1, 1] = np.cos(angles)
    spin[:, 1, 0], spin[:, 0, 1] = np.sin(angles), -np.sin(angles)
    poses = np.tile(np.eye(4), (len(own), 1, 1))
    poses[:, :3, :3] = shape.frames[partners].mT @ spin @ piece.frames[own]
    poses[:, :3, 3] = shape.origins[partners] - (poses[:, :3, :3] @ piece.origins[own, :, None])[..., 0]
    return poses


def _rolled(bits: np.ndarray, steps: np.ndarray | np.uint32) -> np.ndarray:
    return bits >> steps | bits << (np.uint32(SPINS) - steps)


def _unpacked(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits.astype("<u4")[..., None].view(np.uint8), axis=-1, bitorder="little")
