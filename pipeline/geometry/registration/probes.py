"""The points of a surface at which its distance from another is measured."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.geometry.registration.edges import CREASE
from pipeline.geometry.registration.icp import moved, scale_of
from pipeline.geometry.registration.moments import blocks, lengths
from pipeline.geometry.registration.surface import Surface

LOW_WALL = 12  # In tolerances. A lower wall may have no probe that is clear of the faces at both its ends.
SPREAD_PROBES = 256
PROBES_AT_ONCE = 65_536
LOOKOUT_STEPS = np.array([2.0, 4.0, 8.0])  # In tolerances.


class Probes(NamedTuple):
    points: np.ndarray  # (n, 3), in the frame of their own surface
    nodes: np.ndarray  # Whether each is a vertex that lies on the true surface.
    chord_errors: np.ndarray  # Of the facet that each lies on, where that is at hand.

    @classmethod
    def plain(cls, points: np.ndarray, chord_errors: np.ndarray | float = 0.0) -> Probes:
        return cls(points, np.zeros(len(points), bool), np.zeros(len(points)) + chord_errors)

    def take(self, chosen: np.ndarray | slice) -> Probes:
        return Probes(*(column[chosen] for column in self))

    def joined(self, *more: Probes) -> Probes:
        return Probes(*map(np.concatenate, zip(self, *more)))


def at_vertices(own: Surface, same_facets: bool) -> Probes:
    """Puts a probe at each vertex that shapes the surface. One in the middle of a facet adds nothing."""
    facets = own.facets
    # A cut through the same facets moves the corners of both meshes alike.
    nodes = facets.is_corner & (facets.is_uncut | same_facets)
    return Probes.plain(own.vertices[facets.is_on_edge])._replace(nodes=nodes[facets.is_on_edge])


def all_probes(
    vertices: Probes, own: Surface, other: Surface, pose: np.ndarray, tolerance: float, with_facets: bool
) -> Iterator[Probes]:
    """Yields blocks of probes that leave no feature unseen, however little area it has."""
    probes = vertices
    if not own.is_cloud:
        edges, errors = own.edges, _chord_errors(own, with_facets)
        # The wall of a hole has all its vertices on other faces, so it shows only inside its triangles.
        faces = own.facets.outer_samples if with_facets else np.arange(len(own.faces))
        creases = np.flatnonzero(edges.angles > CREASE)
        at_creases = errors[edges.sides[:, creases] // 3].max(axis=0)
        probes = probes.joined(
            Probes.plain(own.sample[0][:SPREAD_PROBES]),
            Probes.plain(_middles(own.vertices, own.faces[faces].T), errors[faces]),
            Probes.plain(_middles(own.vertices, edges.ends[:, creases]), at_creases),
        )
        if not other.is_cloud:
            probes = probes.joined(_across_creases(own, other, np.linalg.inv(pose), tolerance, with_facets))
    return map(probes.take, blocks(len(probes.points), PROBES_AT_ONCE))


def _chord_errors(mesh: Surface, with_facets: bool) -> np.ndarray:
    return mesh.facets.chord_errors if with_facets else np.zeros(len(mesh.faces))


def _middles(vertices: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return np.divide(sum(vertices.take(corner, axis=0) for corner in corners), len(corners))


def _across_creases(
    own: Surface, other: Surface, back: np.ndarray, tolerance: float, with_facets: bool
) -> Probes:
    """Puts probes where `own` runs on past an edge of `other`.

    A hole in a thin sheet has hardly any wall. It shows only from the sheet that lacks it, in the middle
    of some large triangle, and the rim of the hole tells where to look.
    """
    edges = other.edges
    creases = np.flatnonzero(edges.angles > CREASE)
    sides, walls = edges.sides[:, creases], edges.sides[::-1, creases] // 3
    heights = 2 * edges.areas[walls] / edges.lengths[creases] * edges.shared[creases]
    low = heights < LOW_WALL * (tolerance + _chord_errors(other, with_facets)[walls])
    middles, outward = edges.middles_and_ways_out(sides[low])
    steps = tolerance * np.resize(LOOKOUT_STEPS, len(middles))
    beyond = moved(middles + outward * steps[:, None], back)
    offsets = own.offsets(beyond)
    return Probes.plain((beyond - offsets)[lengths(offsets) < steps * scale_of(back) / 2])
