import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from pipeline.clustering import teaching
from pipeline.clustering.messages import Request, Teaching
from pipeline.clustering.step import pseudo_labels
from pipeline.clustering.whitening import unit_rows


def noise(rows, width, seed=0):
    return unit_rows(np.random.default_rng(seed).normal(size=(rows, width))).astype(np.float32)


def taught_by(features, embedding_weight=1.5):
    return Teaching(features.astype(np.float16), 16, 0.5, 1.4, embedding_weight)


@pytest.mark.parametrize("landmarks", [teaching.LANDMARKS, 300])
def test_a_chain_of_neighbours_draws_a_family_together(monkeypatch, landmarks):
    """Two long arcs lie side by side, so each end is nearer the other arc than its own."""
    monkeypatch.setattr(teaching, "LANDMARKS", landmarks)
    family, angle = np.arange(400) % 2, np.linspace(0, 2.5, 400)
    arcs = unit_rows(
        np.column_stack([np.cos(angle), np.sin(angle), 0.5 * family - 0.25, 0.2 * noise(400, 64)])
    )

    def agreement(weight):
        request = Request(noise(400, 32), (2,), 0, teaching=taught_by(arcs, weight))
        own = teaching.taught(request.features, request.teaching, False, 0, "cpu")
        nearest = np.argsort(-own @ own.T, axis=1)[:, :100]
        return (family[nearest] == family[:, None]).mean()

    assert agreement(1.5) > agreement(0) + 0.1


def test_copies_do_not_cut_a_family_into_pieces():
    family = np.arange(120) % 3
    distinct = unit_rows(noise(3, 64, 1)[family] + noise(120, 64, 2))
    copies = taught_by(np.tile(distinct, (20, 1)))
    own = teaching.taught(noise(2400, 32), copies, False, 0, "cpu")[:120]
    assert (own @ own.T)[family[:, None] == family].min() > 0.7


def test_the_centroids_are_targets_in_the_networks_own_space():
    family = np.arange(300) % 6
    teachers = unit_rows(noise(6, 40, 1)[family] + 0.4 * noise(300, 40, 2))
    features = unit_rows(noise(6, 32, 3)[family] + 1.5 * noise(300, 32, 4))
    found = pseudo_labels(Request(features, (6, 12), 1, teaching=taught_by(teachers)))
    labels, centroids = found.labels[1], found.centroids[1]

    assert all(len(set(family[labels == label])) == 1 for label in range(12))
    assert adjusted_rand_score(family, family[(features @ centroids[labels].T).argmax(1)]) > 0.7


def test_the_network_has_a_say_from_its_second_epoch_on():
    family = np.arange(120) % 2
    features, silent = (
        unit_rows(np.eye(2, 16)[family] + 0.1 * noise(120, 16)),
        taught_by(0.1 * noise(120, 8, 1)),
    )
    first = pseudo_labels(Request(features, (2,), 0, teaching=silent))
    second = pseudo_labels(Request(features, (2,), 1, previous=first, teaching=silent))
    assert adjusted_rand_score(family, first.labels[0]) < 0.1
    assert adjusted_rand_score(family, second.labels[0]) == 1
