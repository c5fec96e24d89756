import subprocess
import sys

import faiss
import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from pipeline.clustering import health, kmeans, pic
from pipeline.clustering.messages import Request
from pipeline.clustering.step import CLUSTERERS, pseudo_labels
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
    assert health.effective_rank(100 + np.eye(9)[np.arange(50) % 5], centred=True) == pytest.approx(
        4, abs=0.01
    )
    assert health.effective_rank(np.full((50, 9), 0.1, np.float32), centred=True) == pytest.approx(
        1, abs=0.01
    )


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


@pytest.mark.parametrize("clusterer", CLUSTERERS)
@pytest.mark.parametrize("features", [blobs(2)[0], blobs(7)[0], unit_rows(np.ones((300, 16), np.float16))])
def test_no_clusterer_leaves_one_cluster_or_an_empty_one(clusterer, features):
    found = pseudo_labels(Request(features, (2,), seed=0, clusterer=clusterer))

    assert set(found.labels[0]) == {0, 1}
    assert np.isfinite(list(found.health.values())).all()


@pytest.mark.parametrize("rows", [300, pic.EXACT_ROWS + 2000])
def test_pic_finds_its_own_number_of_clusters_and_follows_curved_families(rows):
    """Two rings side by side, which k-means would cut across."""
    random = np.random.default_rng(0)
    truth, angles = np.arange(rows) % 2, random.uniform(0, 2 * np.pi, rows)
    features = unit_rows(np.column_stack([np.cos(angles), np.sin(angles), 0.3 * truth]).astype(np.float32))
    found = pseudo_labels(Request(features, (rows,), seed=0, clusterer="pic"))
    labels = found.labels[0]

    assert 2 <= found.health["clusters"] == len(set(labels)) == len(set(zip(labels, truth))) < rows / 8
    assert found.health["entropy"] > 0.9


def test_pic_keeps_copies_together_and_joins_clusters_beyond_its_limit():
    features, truth = blobs(groups=6, noise=0)
    free, limited = pseudo_labels(Request(features, (100, 4), seed=0, clusterer="pic")).labels

    assert len(set(free)) == len(set(zip(free, truth))) == 6
    assert (len(set(limited)), len(set(zip(limited, truth)))) == (4, 6)


def test_sinkhorn_makes_equal_clusters_of_unequal_families_without_mixing_them():
    features, truth = blobs(603, groups=6)
    kept = (truth == 0) | (np.arange(603) < 120)  # One family of 101, and five of 20.
    labels = pseudo_labels(Request(features[kept], (10,), seed=0, clusterer="sinkhorn")).labels[0]

    assert sorted(np.bincount(labels)) == [20] * 9 + [21]
    assert sum(np.bincount(truth[kept][labels == label]).max() for label in range(10)) >= 198
