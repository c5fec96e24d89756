import subprocess
import sys

import faiss
import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from pipeline.clustering import health, kmeans
from pipeline.clustering.messages import Request
from pipeline.clustering.step import pseudo_labels
from pipeline.clustering.whitening import unit_rows, whiten
from pipeline.errors import UserError


def blobs(count=300, groups=3, noise=0.05):
    truth = np.arange(count) % groups
    features = np.eye(16)[truth] + noise * np.random.default_rng(0).normal(size=(count, 16))
    return unit_rows(features).astype(np.float32), truth


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param("cuda", marks=pytest.mark.skipif(not faiss.get_num_gpus(), reason="needs faiss-gpu")),
    ],
)
def test_every_row_is_labelled_at_every_size_and_no_cluster_mixes_blobs(device):
    features, truth = blobs()
    found = pseudo_labels(Request(features, (12, 30), seed=0), device=device)

    assert found.device == device
    for k, labels, centroids in zip((12, 30), found.labels, found.centroids, strict=True):
        assert len(set(labels)) == len(set(zip(labels, truth))) == k
        np.testing.assert_array_equal((features @ centroids.T).argmax(1), labels)


def test_a_warm_start_keeps_cluster_numbers_and_reports_agreement():
    features, _ = blobs(groups=6)
    first = pseudo_labels(Request(features, (6,), seed=0))
    second = pseudo_labels(Request(features, (6,), seed=1, previous=first))

    assert (first.labels[0] == second.labels[0]).mean() > 0.95
    assert "ami" not in first.health
    assert second.health["ami"] > 0.9


def test_without_the_repair_identical_features_all_land_in_one_cluster():
    """That is the trivial solution: a network that says the same of every shape would have no loss."""
    features = unit_rows(np.ones((100, 16), np.float32))
    unguarded, _ = kmeans.fit(features, 10, seed=0)
    guarded = pseudo_labels(Request(features, (10,), seed=0))

    assert len(set(unguarded)) == 1
    assert np.bincount(guarded.labels[0], minlength=10).min() >= 6
    assert guarded.health["repaired"] == 9
    assert guarded.health["effective_rank"] == pytest.approx(1, abs=0.01)


def test_more_clusters_than_rows_is_refused():
    with pytest.raises(UserError, match="5 clusters of 4 shapes"):
        kmeans.fit(blobs(4)[0], 5, seed=0)


def test_whitening_evens_out_live_features_and_leaves_dead_ones_dead():
    features = np.zeros((400, 8), np.float32) + 3
    features[:, :3] += np.random.default_rng(0).normal(size=(400, 3)) * [10, 1, 0.1]
    variances = np.sort(whiten(features).var(0))

    np.testing.assert_allclose(variances, [0] * 5 + [1 / 3] * 3, atol=0.04)
    assert not whiten(np.ones((20, 8), np.float32)).any()


@pytest.mark.parametrize(("k", "kept"), [(5, 0.7), (60, 0.5), (60, 0.0)])
def test_agreement_matches_scikit_learn(k, kept):
    random = np.random.default_rng(0)
    a = random.integers(k, size=1000)
    b = np.where(random.random(1000) < kept, a, random.integers(k + 3, size=1000))
    nmi, ami = health.agreement(a, b)

    assert nmi == pytest.approx(normalized_mutual_info_score(a, b))
    assert ami == pytest.approx(adjusted_mutual_info_score(a, b), abs=0.005)


def test_entropy_and_rank_of_known_cases():
    assert health.size_entropy(np.arange(40) % 4, 4) == pytest.approx(1)
    assert health.size_entropy(np.arange(40) % 2, 4) == pytest.approx(0.5)
    assert health.effective_rank(np.eye(9)[np.arange(50) % 5]) == pytest.approx(5)


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("pipeline.clustering.step", "torch"),
        ("pipeline.evaluation.scores, pipeline.training.loop, pipeline.training.describing", "faiss"),
    ],
)
def test_torch_and_faiss_stay_in_separate_processes(module, absent):
    subprocess.run(
        [sys.executable, "-c", f"import sys, {module}; assert {absent!r} not in sys.modules"], check=True
    )
