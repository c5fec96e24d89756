"""Refines descriptor matches into smooth maps, by ZoomOut and then by bending each shape onto the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pipeline.correspondence.bending import Bending
from pipeline.correspondence.described import Described, links
from pipeline.geometry.procrustes import orthogonal_procrustes

ZOOM_SITES, ZOOM_PAIRS = 768, (16, 24, 36, 50, 70)
# What counts beside the distance between two points, once their shapes are bent onto each other.
NORMALS_WEIGHT, SPECTRUM_WEIGHT = 0.04, 0.05


@dataclass(frozen=True)
class Overlay:
    """Coordinates for one shape of a pair, in which its sites lie near their matches."""

    shape: Described
    bending: Bending
    intrinsic: np.ndarray  # (sites, width): the part that does not depend on where exactly a point lies
    is_first: bool

    def extrinsic(self, positions: np.ndarray, sites: np.ndarray | slice) -> np.ndarray:
        """Returns coordinates, (points, 12), for points that lie near `sites`.

        They are the position and the normal on the second shape, and then on the first.
        """
        own = positions, NORMALS_WEIGHT * self.shape.normals[sites]
        bent = self.bending.applied(*own, sites)
        return np.hstack(bent + own if self.is_first else own + bent)

    def of_sites(self) -> np.ndarray:
        return np.hstack([self.extrinsic(self.shape.positions, slice(None)), self.intrinsic])


def overlays(
    a: Described, b: Described, of_a: np.ndarray, of_b: np.ndarray, features_weight: float
) -> tuple[Overlay, Overlay]:
    """Fits an overlay of both shapes to the links between the sites `of_a` and `of_b`.

    The bending keeps detail, and the spectrum keeps limbs from twisting.
    """
    scale = SPECTRUM_WEIGHT / a.vectors.shape[1] ** 0.5
    spectra = scale * a.vectors @ _functional_map(a.vectors[of_a], b.vectors[of_b]), scale * b.vectors
    intrinsic = [
        np.hstack([spectrum, features_weight * shape.features]) if features_weight else spectrum
        for shape, spectrum in zip((a, b), spectra)
    ]
    return (
        Overlay(a, Bending.of(a, b, of_a, of_b), intrinsic[0], is_first=True),
        Overlay(b, Bending.of(b, a, of_b, of_a), intrinsic[1], is_first=False),
    )


def refined_links(
    a: Described, b: Described, rounds: int, features_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns links between the sites of both shapes, as `links` does, after `rounds` of bending."""
    found = _zoomed_out(a, b)
    for _ in range(rounds):
        found = links(*(overlay.of_sites() for overlay in overlays(a, b, *found, features_weight)))
    return found


def _zoomed_out(a: Described, b: Described) -> tuple[np.ndarray, np.ndarray]:
    """Runs ZoomOut (Melzi et al. 2019).

    Each round fits a functional map to the links and links the sites anew, with more eigenvectors.
    """
    few_a, few_b = a.first(ZOOM_SITES), b.first(ZOOM_SITES)
    of_a, of_b = links(few_a.features, few_b.features)
    for pairs in ZOOM_PAIRS:
        functional_map = _functional_map(a.vectors[of_a, :pairs], b.vectors[of_b, :pairs])
        x, y = (a, b) if pairs == ZOOM_PAIRS[-1] else (few_a, few_b)
        of_a, of_b = links(
            np.hstack([x.vectors[:, :pairs] @ functional_map, pairs**0.5 * x.features]),
            np.hstack([y.vectors[:, :pairs], pairs**0.5 * y.features]),
        )
    return of_a, of_b


def _functional_map(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the orthogonal matrix that takes the rows of `a` nearest to those of `b`."""
    return orthogonal_procrustes(a.T @ b)
