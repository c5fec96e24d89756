"""Chooses the shapes most worth labelling: those that best stand for the ones still in doubt."""

import numpy as np

from pipeline.retrieval.classifying.distances import Distances

KERNEL_WIDTH = 0.15  # About the spread of a family, so that a shape stands for its own family alone.
CANDIDATES = 2500
LEAST_DOUBT = 0.03  # Confident guesses still deserve a few checks.


def suggest(distances: Distances, count: int, labelled: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Returns up to `count` unlabelled rows, the most useful first.

    This is facility location: it maximises the sum of each shape's doubt times its likeness to the nearest
    labelled shape. Picks are made greedily, and then each is exchanged once for the best alternative.
    """
    doubt = 1 - confidence + LEAST_DOUBT
    doubt[labelled] = 0
    rows, weights = _sampled(doubt, CANDIDATES)
    if len(rows) == 0:
        return rows
    likeness = np.exp(distances.between(rows, rows) / -KERNEL_WIDTH)
    given = np.exp(distances.between(rows, labelled).min(axis=1, initial=np.inf) / -KERNEL_WIDTH)
    cover, picks = _Cover(likeness, weights, given), list[int]()
    for _ in range(min(count, len(rows))):
        picks.append(cover.add_best(picks))
    for _ in range(len(picks)):
        picks.pop(0)
        cover.set(np.maximum(given, likeness[picks].max(axis=0, initial=0)))
        picks.append(cover.add_best(picks))
    return rows[picks]


class _Cover:
    """How well each shape is stood for, and what each would add. A change costs only the shapes it moves."""

    def __init__(self, likeness: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> None:
        self._likeness, self._weights, self._levels = likeness, weights.astype(np.float32), levels
        self._gains = self._gains_from(slice(None), levels).astype(float)

    def add_best(self, taken: list[int]) -> int:
        gains = self._gains.copy()
        gains[taken] = -np.inf
        best = int(gains.argmax())
        self.set(np.maximum(self._levels, self._likeness[best]))
        return best

    def set(self, levels: np.ndarray) -> None:
        moved = np.flatnonzero(levels != self._levels)
        self._gains += self._gains_from(moved, levels) - self._gains_from(moved, self._levels)
        self._levels = levels

    def _gains_from(self, shapes: np.ndarray | slice, levels: np.ndarray) -> np.ndarray:
        return self._weights[shapes] @ np.maximum(self._likeness[shapes] - levels[shapes, None], 0)


def _sampled(doubt: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws rows in proportion to their doubt, with weights that make up for the rest (priority sampling)."""
    priority = doubt / (1 - np.random.default_rng(0).random(len(doubt)))
    order = np.argsort(-priority)[: np.count_nonzero(doubt)]
    threshold = priority[order[count]] if len(order) > count else 0
    return order[:count], np.maximum(doubt[order[:count]], threshold)
