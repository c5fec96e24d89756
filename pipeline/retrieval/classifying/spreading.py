"""Spreads a few labels to every shape by kernel ridge regression, and estimates how often each is right."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.geometry.registration.moments import blocks
from pipeline.retrieval.classifying.distances import Distances, Rows

KERNEL_WIDTH, RIDGE = 3.0, 0.005  # A wide Gaussian, between a linear classifier and the nearest neighbour.
CENTRES = 768  # With more labels than this, the kernel is approximated from a sample of them (Nyström).
SHAPES_AT_ONCE = 2048
MOST_CHECKED = 2048
# The logistic model of being right, over the columns of `Guesses.features`. `benchmarks.classify --fit`
# gives the coefficients. The user's own labels then correct the result, as far as this prior allows.
COEFFICIENTS = np.array([-3.13, 2.62, -0.21, -0.68, -0.71])
USUAL_SHIFT, ODDS_ALL_FOLLOW_SHAPE = 0.2, 100
UNLIKE = 0.3  # How far the nearest label may be, from 0 for a close neighbour to 1 for an average shape.


class Guesses(NamedTuple):
    """The best class for each of some shapes, and the evidence for it."""

    classes: np.ndarray
    margin: np.ndarray  # Of the best class's score over the next.
    distance: np.ndarray  # To the nearest example of that class, on the scale of `UNLIKE`.
    nearer: np.ndarray  # The share of the collection that is nearer than that example.
    is_unlike: np.ndarray

    def log_crowding(self, labels: int) -> np.ndarray:
        """How many labels would be nearer than the example, had they been placed at random."""
        return np.log(self.nearer * labels + 0.1)

    def features(self, labels: int, usual_crowding: float) -> np.ndarray:
        columns = 1, self.margin, self.log_crowding(labels), np.log(self.distance + 0.01), usual_crowding
        return np.column_stack(np.broadcast_arrays(*columns))


@dataclass(frozen=True)
class Spread:
    """Arrays with a row for each shape."""

    classes: np.ndarray
    confidence: np.ndarray  # The chance that the class is right. It is 1 for a labelled shape.
    is_unlike: np.ndarray  # No labelled shape resembles it, so its class may not be among the labels.
    features: np.ndarray  # What the confidence was worked out from.


def spread(distances: Distances, rows: np.ndarray, classes: np.ndarray) -> Spread:
    """Classifies every shape, given the class of each of `rows`. Classes count from 0, without gaps."""
    regression = _Regression(distances, rows, classes)
    parts = [regression.guess(block) for block in blocks(len(distances), SHAPES_AT_ONCE)]
    guesses = Guesses(*map(np.concatenate, zip(*parts)))
    # Where most shapes are far from a label, whole classes are likely to have none.
    count = len(regression.centres)
    usual_crowding = float(guesses.log_crowding(count).mean())
    left_out, truth = regression.leave_one_out()
    features, checked = (own.features(count, usual_crowding) for own in (guesses, left_out))
    sizes = np.bincount(classes)
    chance = float(sizes @ (sizes - 1)) / len(classes) ** 2  # That two labels agree.
    confidence = _calibrated(
        features @ COEFFICIENTS, checked @ COEFFICIENTS, left_out.classes == truth, chance
    )
    guesses.classes[rows], confidence[rows], guesses.is_unlike[rows] = classes, 1, False
    return Spread(guesses.classes, confidence, guesses.is_unlike, features)


class _Regression:
    def __init__(self, distances: Distances, rows: np.ndarray, classes: np.ndarray) -> None:
        self._distances, self._rows, self._classes = distances, rows, classes
        chosen = _stratified(classes, max(CENTRES, classes.max() + 1))
        self.centres, self._centre_classes = rows[chosen], classes[chosen]
        values, vectors = np.linalg.eigh(_kernel(distances.between(self.centres, self.centres)).astype(float))
        kept = values > 1e-4  # Copies among the labelled shapes make the kernel singular.
        self._basis = vectors[:, kept] / np.sqrt(values[kept])
        # One more class, which no shape has, gives a lone class something to be compared with.
        self._targets = np.eye(classes.max() + 2, dtype=np.float32)
        gram, moments = RIDGE * np.eye(kept.sum()), np.zeros((kept.sum(), len(self._targets)))
        for block in blocks(len(rows), SHAPES_AT_ONCE):
            mapped = _kernel(distances.between(rows[block], self.centres)) @ self._basis
            gram += mapped.T @ mapped
            moments += mapped.T @ self._targets[classes[block]]
        self._inverse = np.linalg.inv(gram)
        self._weights = (self._basis @ self._inverse @ moments).astype(np.float32)

    def guess(self, rows: Rows) -> Guesses:
        squares = self._distances.between(rows, self.centres)
        return self._judged(rows, squares, _kernel(squares) @ self._weights)

    def leave_one_out(self) -> tuple[Guesses, np.ndarray]:
        """Guesses labelled shapes as if each had no label, and returns their true classes too."""
        # The only example of a class cannot be guessed, however well the labels follow shape.
        checked = np.flatnonzero(np.bincount(self._classes)[self._classes] > 1)
        checked = np.random.default_rng(0).permutation(checked)[:MOST_CHECKED]
        rows, targets = self._rows[checked], self._targets[self._classes[checked]]
        squares = self._distances.between(rows, self.centres)
        kernel = _kernel(squares)
        mapped = kernel @ self._basis
        leverage = np.einsum("sd,sd->s", mapped @ self._inverse, mapped)[:, None]
        scores = targets - (targets - kernel @ self._weights) / (1 - leverage)
        squares[rows[:, None] == self.centres] = np.inf
        return self._judged(rows, squares, scores), self._classes[checked]

    def _judged(self, rows: Rows, squares: np.ndarray, scores: np.ndarray) -> Guesses:
        distances, each = self._distances, np.arange(len(scores))
        best = scores[:, :-1].argmax(axis=1)
        top, scores[each, best] = scores[each, best], -np.inf
        to_example = squares.min(axis=1, where=self._centre_classes == best[:, None], initial=2)
        is_nearer = distances.between(rows, distances.sample) < to_example[:, None] - 1e-3
        return Guesses(
            classes=best,
            margin=np.minimum(top - scores.max(axis=1), 1),
            distance=distances.beyond_neighbours(to_example),
            nearer=is_nearer.sum(axis=1, dtype=np.int16) / len(distances.sample),
            is_unlike=distances.beyond_neighbours(squares.min(axis=1)) > UNLIKE,
        )


def _kernel(squares: np.ndarray) -> np.ndarray:
    return np.exp(squares / -KERNEL_WIDTH)


def _stratified(classes: np.ndarray, count: int) -> np.ndarray:
    """Picks up to `count` indices at random, in turns from each class."""
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))
    turns = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(turns, kind="stable")[:count]]


def _calibrated(logits: np.ndarray, checked: np.ndarray, is_right: np.ndarray, chance: float) -> np.ndarray:
    """Turns logits into chances, corrected by how the `checked` logits of the user's own labels turned out.

    Two corrections are estimated on a grid: a shift of every logit, and the share of the labels that follow
    shape at all. The rest, such as labels by supplier, are right only by `chance`.
    """
    shifts, shares = np.meshgrid(np.linspace(-2, 2, 41), np.linspace(0, 1, 21))

    def chances(logits: np.ndarray, shift: np.ndarray | float, share: np.ndarray | float) -> np.ndarray:
        return np.clip(share * (1 + np.tanh((logits + shift) / 2)) / 2 + (1 - share) * chance, 1e-3, 0.995)

    expected = chances(checked, shifts[..., None], shares[..., None])
    log_posterior = np.log(np.where(is_right, expected, 1 - expected)).sum(axis=-1)
    log_posterior += np.log(ODDS_ALL_FOLLOW_SHAPE) * (shares == 1) - (shifts / USUAL_SHIFT) ** 2 / 2
    weights = np.exp(log_posterior - log_posterior.max())
    return chances(logits, np.average(shifts, weights=weights), np.average(shares, weights=weights))
