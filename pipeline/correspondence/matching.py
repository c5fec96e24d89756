"""Matches two shapes point for point. The work is done on a few thousand sites, whatever their size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import cKDTree

from pipeline.config import PrepareSettings
from pipeline.correspondence.described import Described
from pipeline.correspondence.maps import Correspondence
from pipeline.correspondence.refinement import Overlay, overlays, refined_links
from pipeline.errors import UserError
from pipeline.geometry.modality import modality_of
from pipeline.geometry.operators import EVERY_SITE, SITES, Shapes
from pipeline.geometry.sampling import in_unit_frame, sample
from pipeline.geometry.triangles import position_keys
from pipeline.geometry.types import Geometry
from pipeline.models.settings import Resolved

if TYPE_CHECKING:
    from pipeline.models.model import Model

ROUNDS, FINE_ROUNDS, FEATURES_WEIGHT = 2, 2, 0.03
CANDIDATES, POINTS_AT_ONCE = 8, 2048
# The distance between matched sites at which the confidence is a half.
DOUBTFUL = 0.06
FARTHEST = 1e3


def require_matching(settings: Resolved) -> None:
    if not settings.spec.matches_points:
        raise UserError(
            f"This model was trained with recipe={settings.recipe}, which describes whole shapes. To match "
            "points, train one with `shapecluster run SOURCE RUN recipe=correspondence`."
        )


@dataclass(frozen=True)
class Solved:
    """A shape's sites, and where its own vertices lie among them."""

    geometry: Geometry
    shape: Shapes
    points: np.ndarray  # (vertices, 3), in the frame of the sites
    sites: np.ndarray  # (vertices,): the nearest

    @classmethod
    def of(cls, geometry: Geometry, settings: PrepareSettings) -> Solved:
        drawn = sample(geometry, settings)
        shape = Shapes.of(geometry, drawn, settings.model_copy(update={"meshes": True}), (EVERY_SITE,))
        frame, positions = shape.operators[0]["frame"], shape.operators[0]["positions"]
        points = (in_unit_frame(geometry, drawn, settings).vertices - frame[:3]) / frame[3]
        points = points.clip(-FARTHEST, FARTHEST).astype(np.float32)
        return cls(geometry, shape, points, cKDTree(positions).query(points)[1])

    @cached_property
    def targets(self) -> np.ndarray:
        """The vertices that a map may name: of those at one position, as in an STL file, the first."""
        used = np.flatnonzero(self.geometry.used_vertices())
        return used[np.unique(position_keys(self.geometry.vertices[used]), return_index=True)[1]]

    def described(self, features: np.ndarray) -> Matchable:
        arrays = (
            self.shape.operators[0][name].astype(np.float32) for name in ("positions", "normals", "vectors")
        )
        positions, normals, vectors = arrays
        return Matchable(self, Described(positions, normals, vectors, features))


@dataclass(frozen=True)
class Matchable:
    solved: Solved
    sites: Described

    @classmethod
    def of(cls, model: Model, geometry: Geometry) -> Matchable:
        require_matching(model.settings)
        model.modality.require(modality_of(geometry))
        solved = Solved.of(geometry, model.preprocessing)
        return solved.described(model.local(solved.shape)[1])

    @cached_property
    def even_sites(self) -> Described:
        return self.sites.first(SITES)


def match(a: Matchable, b: Matchable) -> Correspondence:
    on_a, on_b = overlaid(a, b)
    _, distances = _closest(_Points(on_a), _Points(on_b))
    # A vertex far from the surface that was solved on, as on a loose piece, is only carried along.
    offsets = np.linalg.norm(a.solved.points - a.sites.positions[a.solved.sites], axis=1)
    doubt = np.hypot(distances[a.solved.sites], offsets) / DOUBTFUL
    confidence = a.solved.geometry.used_vertices() / (1 + doubt.astype(np.float64) ** 4)
    return Correspondence.of(a.solved.geometry, b.solved.geometry, vertex_map(a, b, on_a, on_b), confidence)


def overlaid(a: Matchable, b: Matchable) -> tuple[Overlay, Overlay]:
    links = refined_links(a.even_sites, b.even_sites, ROUNDS, FEATURES_WEIGHT)
    for _ in range(FINE_ROUNDS):
        of_a, of_b = map(_Points, overlays(a.sites, b.sites, *links, FEATURES_WEIGHT))
        links = np.append(of_a.sites, _closest(of_b, of_a)[0]), np.append(_closest(of_a, of_b)[0], of_b.sites)
    return overlays(a.sites, b.sites, *links, FEATURES_WEIGHT)


def vertex_map(a: Matchable, b: Matchable, on_a: Overlay, on_b: Overlay) -> np.ndarray:
    targets = b.solved.targets
    of_a = _Points(on_a, a.solved.points, a.solved.sites)
    of_b = _Points(on_b, b.solved.points[targets], b.solved.sites[targets])
    return targets[_closest(of_a, of_b)[0]]


class _Points:
    """Some points of an overlaid shape, or else its sites."""

    def __init__(
        self, overlay: Overlay, positions: np.ndarray | None = None, sites: np.ndarray | None = None
    ) -> None:
        self.sites = np.arange(len(overlay.shape)) if sites is None else sites
        self.extrinsic = overlay.extrinsic(
            overlay.shape.positions if positions is None else positions, self.sites
        )
        self._intrinsic = overlay.intrinsic

    def __getitem__(self, points: np.ndarray | slice) -> np.ndarray:
        return np.concatenate([self.extrinsic[points], self._intrinsic[self.sites[points]]], axis=-1)


def _closest(a: _Points, b: _Points) -> tuple[np.ndarray, np.ndarray]:
    """Finds the nearest of `b` for each of `a`, and its distance, among the candidates from a k-d tree."""
    tree, ranks = cKDTree(b.extrinsic[:, :6]), range(1, min(CANDIDATES, len(b.sites)) + 1)
    found, distances = np.empty(len(a.sites), np.int64), np.empty(len(a.sites), np.float32)
    for start in range(0, len(found), POINTS_AT_ONCE):
        rows = a[part := slice(start, start + POINTS_AT_ONCE)]
        candidates = tree.query(rows[:, :6], ranks)[1]
        steps = b[candidates] - rows[:, None]
        squares = np.einsum("nkx,nkx->nk", steps, steps)
        found[part] = candidates[np.arange(len(rows)), squares.argmin(1)]
        distances[part] = np.sqrt(squares.min(1))
    return found, distances
