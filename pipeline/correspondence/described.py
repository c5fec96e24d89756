"""A shape's sites with their descriptors, and nearest neighbours among such rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

ROWS_AT_ONCE = 256
PATCHES, PATCH_RADIUS = 256, 0.04
# The lowest eigenvectors keep a patch off a limb that merely touches it.
PATCH_PAIRS, PATCH_PAIRS_WEIGHT = 20, 0.025


@dataclass(frozen=True)
class Described:
    """The sites of a surface of unit area, in float32. Any first few of them are spread evenly."""

    positions: np.ndarray  # (sites, 3)
    normals: np.ndarray  # (sites, 3), outwards
    vectors: np.ndarray  # (sites, pairs), the Laplacian's
    features: np.ndarray  # (sites, width), of unit length

    def __len__(self) -> int:
        return len(self.positions)

    def first(self, count: int) -> Described:
        return Described(
            self.positions[:count], self.normals[:count], self.vectors[:count], self.features[:count]
        )

    @cached_property
    def patches(self) -> np.ndarray:
        """The weight, (patches, sites), of each site in the patch around each of the first few sites."""
        embedding = np.hstack([self.positions, PATCH_PAIRS_WEIGHT * self.vectors[:, 1:PATCH_PAIRS]])
        squares = np.square(embedding).sum(1)
        distances = squares[:PATCHES, None] + squares - 2 * embedding[:PATCHES] @ embedding.T
        return np.exp(-(distances / (2 * PATCH_RADIUS**2)).clip(0, 20))


def nearest(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the index of each row's nearest neighbour in `others`, a block of rows at a time."""
    halves = np.square(others).sum(1) / 2
    blocks = (rows[at : at + ROWS_AT_ONCE] for at in range(0, len(rows), ROWS_AT_ONCE))
    return np.concatenate([(block @ others.T - halves).argmax(1) for block in blocks])


def links(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Links each row of `a` to its nearest in `b`, and then each row of `b` to its nearest in `a`.

    Returns the links' indices into `a` and into `b`, each of length `len(a) + len(b)`.
    """
    closeness = a @ b.T
    closeness -= np.square(a).sum(1)[:, None] / 2
    closeness -= np.square(b).sum(1) / 2
    # Several times quicker than an argmax down the columns.
    rows, columns = np.divmod(np.flatnonzero(closeness == closeness.max(0)), len(b))
    back = np.empty(len(b), np.int64)
    back[columns] = rows
    return np.concatenate([np.arange(len(a)), back]), np.concatenate([closeness.argmax(1), np.arange(len(b))])
