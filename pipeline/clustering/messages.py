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
class Request:
    features: np.ndarray  # (rows, width); unit length unless they are to be whitened
    sizes: tuple[int, ...]  # cluster at each of these k; `pic` finds its own, and takes them as limits
    seed: int
    whiten: bool = False
    previous: PseudoLabels | None = None
    tries: int = 1  # random starts, of which the best is kept
    clusterer: str = "kmeans"
    step: str | None = None  # As `module:function`, a task's own way to answer the whole request.


ClusterStep = Callable[[Request], PseudoLabels]
