"""Metrics that show whether clustering is going well, without any true labels."""

import numpy as np

RANK_ROWS = 10_000
SHUFFLED_LABELS = 200_000


def entropy(labels: np.ndarray) -> float:
    return _entropy_of(np.unique(labels, return_counts=True)[1])


def size_entropy(labels: np.ndarray, k: int) -> float:
    """Returns the entropy of the cluster sizes: 1 if all k are equal, and 0 if one holds every row."""
    return entropy(labels) / float(np.log(k))


def agreement(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Returns the normalised and the adjusted mutual information (NMI and AMI) of two labellings."""
    mean_entropy = (entropy(a) + entropy(b)) / 2

    def information(other: np.ndarray) -> float:
        return 2 * mean_entropy - entropy(a.astype(np.int64) * (int(b.max()) + 1) + other)

    # Chance is measured by shuffling: the closed form takes minutes at a thousand clusters.
    random = np.random.default_rng(0)
    shuffles = int(np.clip(SHUFFLED_LABELS // len(a), 1, 50))
    chance = float(np.mean([information(random.permutation(b)) for _ in range(shuffles)]))
    found = information(b)
    if mean_entropy - chance < 1e-9:  # One cluster, or one a row: any two such labellings agree.
        return 1.0, 1.0
    return found / mean_entropy, (found - chance) / (mean_entropy - chance)


def effective_rank(features: np.ndarray, centred: bool = False) -> float:
    """Returns the exponential of the singular values' entropy (Roy and Vetterli 2007).

    It measures how many directions the rows of `features`, (rows, width), really use.
    """
    sample = features[:: -(-len(features) // RANK_ROWS)].astype(np.float64)
    sample -= centred * sample.mean(0)
    singular = np.sqrt(np.linalg.eigvalsh(sample.T @ sample).clip(min=0))
    return float(np.exp(_entropy_of(singular)))


def _entropy_of(weights: np.ndarray) -> float:
    shares = weights[weights > 0] / weights.sum()
    return float(-(shares * np.log(shares)).sum())
