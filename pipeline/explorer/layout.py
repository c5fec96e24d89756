"""Descriptors to places on a map, in time that grows with their number and no faster.

t-SNE lays out a sample, the landmarks. Every other shape is put beside its nearest landmark.
"""

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from pipeline.clustering.whitening import unit_rows
from pipeline.geometry.procrustes import orthogonal_procrustes

LANDMARKS = 1200
DIMENSIONS = 48
NEIGHBOURS = 8
BLOCK = 2048
MIN_FOR_TSNE = 5


def lay_out(descriptors: np.ndarray) -> np.ndarray:
    """(shapes, 2) in the unit square. Like shapes lie near each other; longer distances mean little."""
    rows = np.random.default_rng(0).permutation(len(descriptors))[:LANDMARKS]
    sample = np.unique(descriptors[rows], axis=0)
    axes = _principal_axes(sample)[:, :DIMENSIONS]
    features, landmarks = descriptors @ axes, sample @ axes
    if len(landmarks) < MIN_FOR_TSNE:
        places = features[:, :2]
    else:
        places = _beside_landmarks(features, landmarks, _tsne(landmarks))
    places = places @ _principal_axes(places)  # Screens are wider than tall.
    low, high = places.min(0), places.max(0)
    return 0.5 + (places - (low + high) / 2) / max((high - low).max(), 1e-6)


def _tsne(landmarks: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE  # Takes a second, in which the app can already be served.

    # Few neighbours and mild exaggeration keep the islands wide enough to hold pictures.
    perplexity = min(15, len(landmarks) / 5)
    tsne = TSNE(perplexity=perplexity, early_exaggeration=4, max_iter=300, angle=0.8, random_state=0)
    with threadpool_limits(1, "openmp"):  # Pictures are being drawn meanwhile.
        return tsne.fit_transform(landmarks)


def _principal_axes(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1].copy()


def _beside_landmarks(features: np.ndarray, landmarks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Move each shape from its landmark towards those of the landmark's neighbours that it resembles.

    The neighbours are those on the map, so no shape lands in the gap between two islands.
    """
    neighbours = KDTree(places).query(places, min(NEIGHBOURS + 1, len(places)))[1][:, 1:]
    towards = unit_rows(landmarks[neighbours] - landmarks[:, None])
    steps = places[neighbours] - places[:, None]
    reach = np.median(np.linalg.norm(steps, axis=2), axis=1)
    steps = unit_rows(steps)
    # For each landmark, a linear map from descriptors to the plane, with equal spread in both directions.
    to_plane = orthogonal_procrustes(towards.mT @ (steps - steps.mean(1, keepdims=True)))

    nearest, offsets = np.empty(len(features), np.intp), np.empty((len(features), 2), np.float32)
    half_squares = (landmarks**2).sum(1) / 2
    for start in range(0, len(features), BLOCK):
        block = slice(start, start + BLOCK)
        nearest[block] = own = (features[block] @ landmarks.T - half_squares).argmax(1)
        offsets[block] = np.einsum("sd,sdp->sp", features[block] - landmarks[own], to_plane[own])
    if len(features) <= LANDMARKS:
        return places[nearest]
    spread = np.sqrt(np.bincount(nearest, (offsets**2).sum(1)) / np.maximum(np.bincount(nearest), 1))
    offsets /= np.maximum(spread[nearest], 1e-3)[:, None]  # The floor keeps rounding from parting copies.
    # Softly within one and a half reaches, so that an odd shape does not land on another island.
    offsets *= (reach[nearest] / np.sqrt(1 + (offsets**2).sum(1) / 1.5**2))[:, None]
    return places[nearest] + offsets
