"""Proposes poses of a piece on a shape, from local descriptors at true size.

A point's descriptor is the set of point pair features (Drost et al. 2010) that it forms with the points about
it, much like a spin image (Johnson and Hebert 1999). A point of the piece matches a point of the shape whose
set contains its own. That fixes a pose but for the spin about the normal, which a circular correlation finds.
"""

import numpy as np

from pipeline.geometry.registration.moments import blocks, dots, unit
from pipeline.geometry.registration.piece import Samples

DISTANCES, ELEVATIONS = 16, 13
TWISTS, SLANTS = (np.cos(np.radians(bounds, dtype=np.float32)) for bounds in ([18, 45, 72], [35, 72]))
CELLS = DISTANCES * ELEVATIONS * (len(TWISTS) + 1) * (len(SLANTS) + 1)
BEYOND = CELLS  # The cell of all pairs that are out of reach.
SPINS = 32
PAIRS_AT_ONCE = 1 << 15  # So many stay in the processor's cache.


def frames_of(normals: np.ndarray) -> np.ndarray:
    """Returns (n, 3, 3) rotations whose last rows are the normals."""
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    return np.stack([first, np.cross(normals, first), normals], axis=1)


class SpinImages:
    """The descriptors of some `origins` with their `normals`, made of the `samples` within `reach`."""

    def __init__(self, origins: np.ndarray, normals: np.ndarray, samples: Samples, reach: float) -> None:
        self.origins, self.frames, self.points = origins, frames_of(normals), samples.points
        a, b = (((points - origins[0]) / reach).astype(np.float32) for points in (origins, samples.points))
        m, n = normals.astype(np.float32), samples.normals.astype(np.float32)
        # With a column of ones, each product below is one matrix product.
        from_a = np.column_stack([a, np.ones_like(a[:, 0]), dots(a, a), m, -dots(a, m)])
        to_b = np.column_stack([-2 * b, dots(b, b), np.ones_like(b[:, 0]), b, np.ones_like(b[:, 0])]).T
        to_planes = np.column_stack([n, -dots(b, n)]).T
        self.cells = np.empty((len(a), len(b)), np.int16)  # The cell of each origin with each sample.
        self.occupied = np.zeros((len(a), CELLS + 1), np.float32)
        for block in blocks(len(a), PAIRS_AT_ONCE // len(b) + 1):
            distance = np.sqrt(np.maximum(from_a[block, :5] @ to_b[:5], 1e-8))
            height, slant = from_a[block, 5:] @ to_b[5:], np.abs(from_a[block, :4] @ to_planes)
            self.cells[block] = cells = _cells(
                distance, height / distance, np.abs(m[block] @ n.T), slant / distance
            )
            self.occupied[block].ravel()[cells + np.arange(len(cells))[:, None] * (CELLS + 1)] = 1
        self.occupied[:, BEYOND] = 0

    def spins(self, which: np.ndarray) -> np.ndarray:
        """Returns the (which, samples) bearing of each sample about these origins' normals, in steps."""
        axes = self.frames[which, :2]
        x, y = (axes @ self.points.T - axes @ self.origins[which, :, None]).astype(np.float32).swapaxes(0, 1)
        return (np.arctan2(y, x) * np.float32(SPINS / (2 * np.pi)) + np.float32(SPINS + 0.5)).astype(
            np.int16
        ) & (SPINS - 1)


def _cells(distance: np.ndarray, elevation: np.ndarray, twist: np.ndarray, slant: np.ndarray) -> np.ndarray:
    """Numbers pairs by distance and three cosines: of each normal with their line, and between both."""
    cells = np.minimum(distance * DISTANCES, DISTANCES).astype(np.int16) * np.int16(ELEVATIONS)
    cells += (elevation.clip(-1, 1) * (ELEVATIONS // 2) + ELEVATIONS / 2).astype(np.int16)
    for cosine, bounds in ((twist, TWISTS), (slant, SLANTS)):
        cells *= len(bounds) + 1
        for bound in bounds:
            cells += cosine > bound
    return np.minimum(cells, BEYOND, out=cells)


def propose_poses(piece: SpinImages, shape: SpinImages, count: int) -> np.ndarray:
    """Returns (count, 4, 4) poses or fewer, the likeliest first.

    The second half of the piece's origins must repeat the first with the normals reversed.
    """
    # A feature that nearly every point has, as those of a plane do, says little.
    rarity = 0.3 - np.log(shape.occupied.mean(axis=0) + 0.05, dtype=np.float32)
    rarity[BEYOND] = 0
    wanted = piece.occupied * rarity
    contained = (wanted / (wanted.sum(axis=1, keepdims=True) + 1e-9)) @ shape.occupied.T
    own = np.argsort(-contained.max(axis=1), kind="stable")[: 2 * count]
    partners = contained[own].argmax(axis=1)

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
