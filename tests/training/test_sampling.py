import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from pipeline.training.sampling import uniform_over_labels

LABELS = np.repeat([0, 1, 2], [900, 90, 10])
EVERY_ROW = np.arange(1000)


def draw(most_repeats, mine=EVERY_ROW, count=3000):
    return uniform_over_labels(LABELS, mine, count, most_repeats, np.random.default_rng(0))


def test_each_cluster_is_drawn_equally_often():
    np.testing.assert_allclose(np.bincount(LABELS[draw(math.inf)]), 1000, atol=30)


def test_a_tiny_clusters_repeats_are_capped():
    assert np.bincount(draw(math.inf, count=1000)).max() > 30
    assert np.bincount(draw(3, count=1000)).max() <= 3


def test_a_worker_draws_only_its_own_rows():
    mine = np.arange(1, 1000, 2)
    np.testing.assert_allclose(np.bincount(LABELS[mine[draw(math.inf, mine)]]), 1000, atol=30)


def test_without_uniform_sampling_a_classifier_ignores_its_input():
    """The other trivial solution: always naming the largest cluster."""
    features = (0.5 * LABELS + np.random.default_rng(0).normal(size=1000))[:, None]

    def share_named_largest(rows):
        return (LogisticRegression(C=0.01).fit(features[rows], LABELS[rows]).predict(features) == 0).mean()

    assert share_named_largest(EVERY_ROW) == pytest.approx(1)
    assert share_named_largest(draw(math.inf)) < 0.75
