"""Bends one shape onto another, each patch of it moving rigidly (moving least squares)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline.correspondence.described import Described
from pipeline.geometry.procrustes import orthogonal_procrustes

NORMALS_WEIGHT = 0.03


@dataclass(frozen=True)
class Bending:
    rotations: np.ndarray  # (sites, 3, 3), blends of the patches' rotations
    shifts: np.ndarray  # (sites, 3)

    @classmethod
    def of(cls, shape: Described, target: Described, own: np.ndarray, theirs: np.ndarray) -> Bending:
        """Fits the bending that takes the sites `own` nearest to the target's sites `theirs`."""
        x, y = shape.positions[own], target.positions[theirs]
        products = _outer(x, y) + NORMALS_WEIGHT**2 * _outer(shape.normals[own], target.normals[theirs])
        ones = np.ones(len(own), np.float32)
        by_site = sparse.csr_array((ones, (own, np.arange(len(own)))), shape=(len(shape), len(own)))
        sums = shape.patches @ (by_site @ np.column_stack([ones, x, y, products]))
        mean_x, mean_y, products = np.split(sums[:, 1:] / sums[:, :1], [3, 6], axis=1)
        rotations = orthogonal_procrustes((products - _outer(mean_x, mean_y)).reshape(-1, 3, 3), handedness=1)
        shares = np.square(shape.patches)
        motions = shares.T @ np.hstack([rotations.reshape(-1, 9), mean_y - _rotated(mean_x, rotations)])
        motions /= shares.sum(0)[:, None]
        return cls(motions[:, :9].reshape(-1, 3, 3), motions[:, 9:])

    def applied(
        self, positions: np.ndarray, normals: np.ndarray, sites: np.ndarray | slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bends positions and normals, (points, 3), each of which moves with one of the `sites`."""
        rotations = self.rotations[sites]
        return _rotated(positions, rotations) + self.shifts[sites], _rotated(normals, rotations)


def _outer(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x[:, :, None] * y[:, None]).reshape(-1, 9)


def _rotated(rows: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    return np.einsum("ni,nij->nj", rows, rotations)
