"""How a mesh's triangles meet: its creases, its holes, and how coarsely it follows curved faces."""

from functools import cached_property

import igl
import numpy as np

from pipeline.descriptors.comparison.moments import lengths
from pipeline.shapes.triangles import face_areas, position_keys

FLAT = np.radians(0.2)
CREASE = np.radians(42)  # Coarse CAD exports bend 30 degrees a facet, and more here and there. 45 is meant.
WIDER = 4  # How much wider than its neighbour a facet of the same curved face may be.
MARGIN = 2.5  # Chord errors are estimates, and the uneven facets of real exports exceed them.


class Edges:
    """Arrays have a row for each side of each triangle: side 3f + i of face f starts at its corner i."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self._vertices, self._faces = vertices, faces
        positions, self._welded = np.unique(position_keys(vertices)[faces].ravel(), return_inverse=True)
        self._vertex_count = len(positions)
        start, end = self._welded, np.roll(self._welded.reshape(-1, 3), -1, axis=1).ravel()
        keys = np.minimum(start, end) * len(positions) + np.maximum(start, end)
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        shared = firsts[np.diff(firsts, append=len(keys)) == 2]
        self._twins = np.stack([order[shared], order[shared + 1]])

    @property
    def euler_characteristic(self) -> int | None:
        """Each hole through a closed surface lowers it by 2. None if the mesh is not closed."""
        if self._twins.size != self._welded.size:
            return None
        return self._vertex_count - self._twins.shape[1] + len(self._faces)

    @cached_property
    def sharp(self) -> np.ndarray:
        """Whether the surface folds or ends at each side."""
        sharp = np.ones(self._welded.size, bool)
        sharp[self._twins[:, self._sides[-1] <= CREASE]] = False
        return sharp

    @cached_property
    def creases(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each sharp side, and the way out of its triangle."""
        middles, outward, *_ = self._sides
        return middles[self.sharp], outward[self.sharp]

    @property
    def largest_chord_error(self) -> float:
        return float(self._facets[2].max(initial=0))

    def leeway(self, points: np.ndarray, limit: float) -> np.ndarray:
        """How far the facets by each point may lie from the curved face they stand for; 0 by flat faces.

        A facet counts if the point is within `limit` and its leeway of it.
        """
        tree, faces, errors = self._facets
        if len(faces) == 0:
            return np.zeros(len(points))
        squares, nearest, _ = tree.squared_distance(self._vertices, faces, points)
        leeway = MARGIN * errors[nearest]
        return np.where(np.sqrt(squares) <= limit + leeway, leeway, 0)

    @cached_property
    def _sides(self) -> tuple[np.ndarray, ...]:
        """Middles, outward directions and lengths; and the angle between twins, whatever their winding."""
        triangles = self._vertices[self._faces]
        start, end, opposite = (np.roll(triangles, -shift, axis=1).reshape(-1, 3) for shift in range(3))
        side_lengths = lengths(end - start)
        along = (end - start) / (side_lengths[:, None] + 1e-30)
        outward = start - opposite
        outward -= along * np.einsum("sx,sx->s", outward, along)[:, None]
        outward /= lengths(outward)[:, None] + 1e-30
        apart = lengths(outward[self._twins[0]] + outward[self._twins[1]])
        return (start + end) / 2, outward, side_lengths, 2 * np.arcsin(np.minimum(apart / 2, 1))

    @cached_property
    def _facets(self) -> tuple[igl.AABB, np.ndarray, np.ndarray]:
        """The triangles of curved faces, and the chord error of each."""
        middles, outward, side_lengths, angles = self._sides
        facet, region = self._joined(angles <= FLAT), self._joined(angles <= CREASE)
        # Two flat faces at a shallow angle are a bend, not a curve.
        facets_in_region = np.bincount(region[np.unique(facet, return_index=True)[1]])
        curved = (angles > FLAT) & (angles <= CREASE) & (facets_in_region[region[self._twins[0] // 3]] > 2)
        sides = self._twins[:, curved]
        areas = face_areas(self._vertices, self._faces)
        sums = self._vertices[self._faces].mean(axis=1).T * areas
        facet_areas = np.bincount(facet, areas)
        centres = np.stack([np.bincount(facet, row) / facet_areas for row in sums], axis=1)
        widths = 2 * np.abs(
            np.einsum("tsx,tsx->ts", middles[sides] - centres[facet[sides // 3]], outward[sides])
        )
        # A flat face beside a fillet is wider than the facets of the curve.
        widths = np.minimum(widths, WIDER * widths[::-1])
        # Summed over a facet's sides, this is the sagitta of an arc: width times angle over 8.
        shares = side_lengths[sides] * widths**2 * angles[curved] / 16
        errors = np.bincount(facet[sides // 3].ravel(), shares.ravel(), len(centres)) / facet_areas
        kept = errors[facet] > 0
        # Where two curved faces meet, as at a hole in a shaft, the coarser one moves the rim of both.
        at_vertex, corners = np.zeros(self._vertex_count), self._welded.reshape(-1, 3)[kept]
        np.maximum.at(at_vertex, corners.ravel(), errors[facet[kept]].repeat(3))
        tree, faces = igl.AABB(), self._faces[kept]
        if len(faces):
            tree.init(self._vertices, faces)
        return tree, faces, at_vertex[corners].max(axis=1)

    def _joined(self, twins: np.ndarray) -> np.ndarray:
        """A number for each face, shared by faces that these pairs of sides connect."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        first, second = self._twins[:, twins] // 3
        links = coo_array((np.ones(len(first)), (first, second)), shape=(len(self._faces),) * 2)
        return connected_components(links, directed=False)[1]
