import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from sklearn.svm import LinearSVC

from pipeline.evaluation import metrics


def classes(count, noise, seed=0):
    labels = np.arange(count) % 4
    return (np.eye(12)[labels] + noise * np.random.default_rng(seed).normal(size=(count, 12))).astype(
        np.float32
    ), labels


def test_map_is_the_mean_average_precision_over_the_other_shapes():
    descriptors, labels = classes(60, 0.5)
    labels[0] = 9  # Alone in its class: no query, but still a wrong answer to the others.
    expected = [
        average_precision_score(
            np.delete(labels == labels[row], row), np.delete(descriptors @ descriptors[row], row)
        )
        for row in range(1, 60)
    ]
    assert metrics.retrieval_map(descriptors, labels) == pytest.approx(np.mean(expected))


def test_the_svm_agrees_with_liblinear():
    (train, labels), (test, _) = classes(400, 0.6), classes(300, 0.6, seed=1)
    expected = LinearSVC(C=metrics.SVM_PENALTY, intercept_scaling=100).fit(train, labels).predict(test)
    assert (metrics.linear_svm_labels(train, labels, test) == expected).mean() > 0.98


def test_nearest_neighbour_goes_by_direction():
    train = np.array([[1, 0], [50, 50]], np.float32)
    assert metrics.nearest_neighbour_labels(
        train, np.array([7, 8]), np.array([[3, 0.1], [1, 2]])
    ).tolist() == [7, 8]


def test_grouping_matches_groups_to_classes():
    descriptors, labels = classes(100, 0.01)
    groups = metrics.kmeans_at_classes(descriptors, labels)
    assert metrics.grouping(groups, (labels + 1) % 4) == pytest.approx((1, 1, 1))
    assert metrics.grouping(labels // 2, labels)[0] == pytest.approx(0.5)
    labels[:20] = (labels[:20] + 1) % 4
    assert metrics.grouping(groups, labels)[0] == pytest.approx(0.8)


def test_test_shapes_have_no_say_in_standardising():
    train, test = metrics.standardised(np.array([[0.0], [2]]), np.array([[5.0], [9]]))
    np.testing.assert_allclose([train[:, 0], test[:, 0]], [[-1, 1], [4, 8]], rtol=0.01)
