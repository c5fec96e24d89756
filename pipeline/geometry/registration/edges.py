"""How a mesh's triangles meet: its edges, their dihedral angles, its creases and its holes."""

from functools import cached_property

import numpy as np

from pipeline.geometry.registration.moments import dots, lengths, unit
from pipeline.geometry.triangles import corner_and_edges, cross, welding

CREASE = np.radians(42)  # Coarse CAD exports bend 30 degrees a facet, and more here and there. 45 is meant.


class Edges:
    """Side 3f + i of face f starts at its corner i. An edge is all the sides that have the same two ends."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self.vertices, self.faces = vertices, welding(vertices)[faces]
        start, end = self.faces.ravel(), self.faces[:, [1, 2, 0]].ravel()
        keys = np.minimum(start, end) * len(vertices) + np.maximum(start, end)
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        # An edge of one face, or of more than two, is not shared. Its second side repeats its first.
        self.shared = np.diff(firsts, append=len(keys)) == 2
        self.sides = order[np.stack([firsts, firsts + self.shared])]
        self.ends = np.stack([start[self.sides[0]], end[self.sides[0]]])
        across = np.array(cross(*corner_and_edges(np.ascontiguousarray(vertices.T), self.faces)[1:])).T
        self.areas, self.normals = lengths(across) / 2, np.ascontiguousarray(unit(across))

    @cached_property
    def euler_characteristic(self) -> int | None:
        """Each hole through a closed surface lowers it by 2. None if the mesh is not closed."""
        if not self.shared.all():
            return None
        return int(np.count_nonzero(np.bincount(self.faces.ravel()))) - len(self.shared) + len(self.faces)

    @cached_property
    def angles(self) -> np.ndarray:
        """By how much the surface turns at each edge, whatever the winding. It is pi if not shared."""
        first, second = self.normals.take(self.sides // 3, axis=0)
        second[self.faces.ravel()[self.sides[1]] == self.ends[0]] *= -1
        return 2 * np.arcsin(np.minimum(lengths(first - second) / 2, 1))

    @cached_property
    def lengths(self) -> np.ndarray:
        start, end = self.vertices.take(self.ends, axis=0)
        return lengths(end - start)

    @cached_property
    def sharp(self) -> np.ndarray:
        """Whether the surface folds or ends at each side."""
        sharp = np.ones(self.faces.size, bool)
        sharp[self.sides[:, self.angles <= CREASE]] = False
        return sharp

    def middles_and_ways_out(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each side, and the way out of its triangle."""
        corners, first = self.faces.ravel(), sides - sides % 3
        start, end, opposite = (
            self.vertices.take(corners[first + (sides + i) % 3], axis=0) for i in range(3)
        )
        along, outward = unit(end - start), start - opposite
        return (start + end) / 2, unit(outward - along * dots(outward, along)[..., None])
