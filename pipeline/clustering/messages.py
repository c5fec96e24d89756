"""What training and clustering say to each other, in terms that need neither torch nor faiss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PseudoLabels:
    labels: list[np.ndarray]  # for each size, a label for each row
    centroids: list[np.ndarray]  # for each size, (k, width)
    health: dict[str, float]  # of the first size
    device: str  # where k-means really ran


@dataclass(frozen=True)
class Teaching:
    """What the teachers know of each row, and how it is diffused. The atlas has the same four settings."""

    features: np.ndarray  # (rows, width), each teacher's part as long as the root of its weight
    neighbours: int
    hubness: float
    rounds_per_root: float
    embedding_weight: float


@dataclass(frozen=True)
class Request:
    features: np.ndarray  # (rows, width); unit length unless they are to be whitened
    sizes: tuple[int, ...]  # cluster at each of these k; `pic` finds its own, and takes them as limits
    seed: int
    whiten: bool = False
    previous: PseudoLabels | None = None
    clusterer: str = "kmeans"
    step: str | None = None  # As `module:function`, a task's own way to answer the whole request.
    teaching: Teaching | None = None
    start: np.ndarray | None = None  # Centroids, for a single size.


ClusterStep = Callable[[Request], PseudoLabels]
