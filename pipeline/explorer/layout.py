"""Lays descriptors out on a map, in time that grows with their number and no faster.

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
    """Returns (shapes, 2) positions in the unit square. Like shapes lie close; long distances mean little."""
    rows = np.random.default_rng(0).permutation(len(descriptors))[:LANDMARKS]
    sample = np.unique(descriptors[rows], axis=0)
    axes = _principal_axes(sample)[:, :DIMENSIONS]
    features, landmarks = descriptors @ axes, sample @ axes
    if len(landmarks) < MIN_FOR_TSNE:
        positions = features[:, :2]
    else:
        positions = _beside_landmarks(features, landmarks, _tsne(landmarks))
    positions = positions @ _principal_axes(positions)  # Screens are wider than tall.
    low, high = positions.min(0), positions.max(0)
    return 0.5 + (positions - (low + high) / 2) / max((high - low).max(), 1e-6)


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


def _beside_landmarks(features: np.ndarray, landmarks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Move each shape from its landmark towards those of the landmark's neighbours that it resembles.

    The neighbours are those on the map, so no shape lands in the gap between two islands.
    """
    neighbours = KDTree(positions).query(positions, min(NEIGHBOURS + 1, len(positions)))[1][:, 1:]
    towards = unit_rows(landmarks[neighbours] - landmarks[:, None])
    steps = positions[neighbours] - positions[:, None]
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
        return positions[nearest]
    spread = np.sqrt(np.bincount(nearest, (offsets**2).sum(1)) / np.maximum(np.bincount(nearest), 1))
    offsets /= np.maximum(spread[nearest], 1e-3)[:, None]  # The floor keeps rounding from parting copies.
    # Softly within one and a half reaches, so that an odd shape does not land on another island.
    offsets *= (reach[nearest] / np.sqrt(1 + (offsets**2).sum(1) / 1.5**2))[:, None]
    return positions[nearest] + offsets
