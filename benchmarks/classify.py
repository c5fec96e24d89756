"""Scores `classify` on runs whose shapes have classes, or times it on a large collection.

usage: python -m benchmarks.classify RUN... [--fit] [--shapes 100000]

A shape's class is its label, or else its folder. Accuracy is that of the shapes that were not labelled.
--fit prints the coefficients of the confidence model. --shapes times a round on that many shapes, which are
the first RUN's descriptors with noise.
"""

import argparse
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from pipeline.clustering.whitening import unit_rows
from pipeline.retrieval.classifying.classification import Classification
from pipeline.runs.run import Run

COUNTS, ROUND, DRAWS = (21, 42, 84, 168), 21, 10


class Trial:
    def __init__(self, path: str) -> None:
        run = Run.open(path)
        shapes = zip(run.table["label"].to_pylist(), run.table["id"].to_pylist())
        self.name, self.descriptors = run.location.name, run.descriptors
        self.truth = np.array([label or id.split("/")[-2] for label, id in shapes])
        self.rng = np.random.default_rng(0)

    def classified(self, rows) -> Classification:
        return Classification(self.descriptors, {int(row): self.truth[row] for row in rows})

    def suggested(self, count: int, step: int) -> np.ndarray:
        rows = np.empty(0, int)
        while len(rows) < count:
            rows = np.r_[rows, self.classified(rows).suggestions(step)]
        return rows

    def drawn(self, count: int, share_of_classes: float = 1) -> np.ndarray:
        classes = self.rng.permutation(np.unique(self.truth))
        allowed = np.isin(self.truth, classes[: round(share_of_classes * len(classes))])
        return self.rng.permutation(np.flatnonzero(allowed))[:count]

    def outcome(self, rows: np.ndarray):
        """Returns the result for the other shapes, if each is right, and if its class has a label."""
        found, rest = self.classified(rows), np.setdiff1d(np.arange(len(self.truth)), rows)
        is_right = np.array(found.names)[found.result.classes] == self.truth
        result = {name: values[rest] for name, values in vars(found.result).items()}
        return result, is_right[rest], np.isin(self.truth[rest], found.names)

    def accuracy(self, rows: np.ndarray) -> float:
        return 100 * self.outcome(rows)[1].mean()

    def plain_accuracy(self, count: int, seed: int) -> float:
        """Labels the shape nearest to each centre of a k-means, and gives the rest their nearest label."""
        centres = KMeans(count, n_init=1, random_state=seed).fit(self.descriptors).cluster_centers_
        rows = np.unique((centres @ self.descriptors.T).argmax(axis=1))
        guesses = self.truth[rows[(self.descriptors @ self.descriptors[rows].T).argmax(axis=1)]]
        return 100 * np.delete(guesses == self.truth, rows).mean()


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The expected calibration error over ten bins, in points."""
    bins = np.minimum(10 * confidence, 9).astype(int)
    return 100 * np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def score(trial: Trial) -> None:
    print(f"\n{trial.name}: {len(trial.truth):,} shapes, {len(set(trial.truth))} classes\n")
    print(f"| Labels | Suggested at once | In rounds of {ROUND} | Plain | Random | Confidence | Its error |")
    print("|---|---|---|---|---|---|---|")
    in_rounds = trial.suggested(max(COUNTS), ROUND)
    for count in COUNTS:
        result, is_right, _ = trial.outcome(trial.suggested(count, count))
        figures = (
            100 * is_right.mean(),
            trial.accuracy(in_rounds[:count]),
            np.mean([trial.plain_accuracy(count, seed) for seed in range(3)]),
            np.mean([trial.accuracy(trial.drawn(count)) for _ in range(DRAWS)]),
            100 * result["confidence"].mean(),
            calibration_error(result["confidence"], is_right),
        )
        print(f"| {count} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")
    print(f"\n84 labels in two rounds of 42: {trial.accuracy(trial.suggested(84, 42)):.1f}")
    outcomes = [trial.outcome(trial.drawn(84, 0.6)) for _ in range(DRAWS)]
    is_unlike = np.concatenate([result["is_unlike"] for result, _, _ in outcomes])
    has_label = np.concatenate([has_label for _, _, has_label in outcomes])
    print(
        f"84 random labels from 60% of the classes: `unlike` marks {is_unlike[~has_label].mean():.0%} of the "
        f"other classes' shapes, and {is_unlike[has_label].mean():.0%} of the labelled classes'"
    )


def fit(trials: list[Trial]) -> None:
    """Suggested labels, which are the usual case, count three times as much as each kind of random ones."""
    outcomes = [
        trial.outcome(rows)
        for trial in trials
        for count in (5, 10, *COUNTS)
        for rows in [trial.suggested(count, count)] * 3 + [trial.drawn(count), trial.drawn(count, 0.6)]
    ]
    features = np.vstack([result["features"] for result, _, _ in outcomes])
    is_right = np.concatenate([is_right for _, is_right, _ in outcomes])
    weights = np.concatenate([np.full(len(own), 1000 / len(own)) for _, own, _ in outcomes])
    model = LogisticRegression(C=10, fit_intercept=False, max_iter=1000).fit(features, is_right, weights)
    print("COEFFICIENTS =", model.coef_[0].round(2).tolist())


def time_rounds(trial: Trial, count: int) -> None:
    rows = np.arange(count) % len(trial.truth)
    noise = trial.rng.standard_normal((count, trial.descriptors.shape[1]), np.float32)
    trial.descriptors = unit_rows(trial.descriptors[rows] + 0.3 * unit_rows(noise))
    trial.truth = trial.truth[rows]
    for labels in (0, 42, 84, 500, 10_000):
        given, started = trial.drawn(labels), time.process_time()
        trial.classified(given).suggestions(42)
        print(
            f"{labels:,} labels: classify and suggest 42 more, {time.process_time() - started:.2f} s of CPU"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--shapes", type=int)
    arguments = parser.parse_args()
    trials = list(map(Trial, arguments.runs))
    if arguments.fit:
        fit(trials)
    elif arguments.shapes:
        time_rounds(trials[0], arguments.shapes)
    else:
        for trial in trials:
            score(trial)


if __name__ == "__main__":
    main()
