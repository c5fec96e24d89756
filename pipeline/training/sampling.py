"""Chooses the shapes that an epoch trains on."""

import numpy as np


def uniform_over_labels(
    labels: np.ndarray, mine: np.ndarray, count: int, most_repeats: float, random: np.random.Generator
) -> np.ndarray:
    """Draws `count` shuffled indices into `mine`, such that every cluster is drawn equally often.

    Otherwise a few large clusters would fill the epoch, and a constant prediction would be a solution.
    No shape is drawn more than `most_repeats` times as often as the average one.
    """
    sizes = np.bincount(labels)
    draws = len(labels) / len(sizes)  # of each cluster, in a pass
    for _ in range(10):  # What the capped clusters give up goes to the others.
        draws *= len(labels) / np.minimum(draws, most_repeats * sizes[sizes > 0]).sum()
    weights = np.minimum(draws / sizes[labels[mine]], most_repeats)
    # Even steps along the shuffled weights: no shape is drawn twice by mere chance.
    order = random.permutation(len(mine))
    ends = np.cumsum(weights[order])
    steps = (np.arange(count) + random.random()) * (ends[-1] / count)
    return random.permutation(order[np.searchsorted(ends, steps).clip(max=len(mine) - 1)])
