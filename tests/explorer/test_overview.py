import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial import KDTree

from pipeline.explorer import charts, layout
from pipeline.explorer.overview import examples, find_groups
from pipeline.runs.score_names import MEANINGS, SCORE_NAMES


def families(count, rng):
    labels = rng.integers(0, 8, count)
    descriptors = rng.normal(size=(8, 64))[labels] + 0.4 * rng.normal(size=(count, 64))
    return (descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)).astype(np.float32), labels


@pytest.mark.parametrize("count", [150, 5000])
def test_families_lie_apart_and_copies_together(monkeypatch, count):
    monkeypatch.setattr(layout, "LANDMARKS", 200)
    descriptors, labels = families(count, np.random.default_rng(0))
    descriptors[1], labels[1] = descriptors[0], labels[0]
    places = layout.lay_out(descriptors)
    distances, nearest = KDTree(places).query(places, 2)
    assert (labels[nearest[:, 1]] == labels).mean() > 0.98
    assert places[0] == pytest.approx(places[1], abs=1e-5)
    assert (distances[:, 1] > 0).mean() > 0.98


@pytest.mark.parametrize(("distinct", "repeats"), [(1, 1), (1, 2000), (2, 1), (5, 1), (6, 400)])
def test_few_or_identical_shapes_get_places(distinct, repeats):
    places = layout.lay_out(families(distinct, np.random.default_rng(0))[0].repeat(repeats, axis=0))
    assert ((places > -1e-6) & (places < 1 + 1e-6)).all()
    assert len(np.unique(places[::repeats], axis=0)) == distinct
    assert np.ptp(places.reshape(distinct, repeats, 2), axis=1).max() < 1e-3


def test_groups_come_largest_first_and_start_with_their_most_typical():
    angles = np.array([0, 0.3, 0.5, 2])
    labels = pa.chunked_array([["nut", None, "nut", None]])
    large, small = find_groups(
        np.array([7, 7, 7, 3]), labels, np.column_stack([np.cos(angles), np.sin(angles)])
    )
    assert (large.number, large.rows.tolist(), large.label, large.label_share) == (7, [1, 2, 0], "nut", 1)
    assert (small.number, examples(small.rows, 6).tolist(), small.label) == (3, [3], None)


@pytest.mark.parametrize(
    "values", [[0], [0, 0], [5, 5], [None, 0.7, 0.71], [-0.02, 0.4], [-1, -1], [-1, 0], [3e4, 1e-4]]
)
def test_a_curve_stays_within_its_axes(values):
    curve = charts.curves([{"loss": value} for value in values])[0]
    assert len(curve["points"]) == sum(value is not None for value in values)
    assert all(0 <= x <= charts.WIDTH and 0 <= y <= charts.HEIGHT for x, y in curve["points"])
    assert 2 <= len({text for _, text in curve["ticks"]}) == len(curve["ticks"]) <= 6


def test_every_score_is_explained():
    assert MEANINGS.keys() == SCORE_NAMES.keys()


def test_a_higher_score_and_a_lower_error_are_gains_and_the_effective_rank_is_neither():
    scores = {"map": {"trained": 0.8, "untrained": 0.5}, "match_error": {"trained": 0.02, "untrained": 0.1}}
    scores["effective_rank"] = {"trained": 90, "untrained": 130}
    assert sorted(row["gain"] for row in charts.score_rows(scores)) == pytest.approx([0, 8, 30])
