import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from pipeline.clustering.families import silhouette
from pipeline.errors import UserError
from pipeline.retrieval.grouping import group


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module")
def families():
    """Six families of two sub-families each."""
    rng, kinds = np.random.default_rng(0), np.arange(600) % 12
    centres = rng.normal(size=(6, 64)).repeat(2, axis=0) + 0.25 * rng.normal(size=(12, 64))
    return unit(centres[kinds] + 0.2 * rng.normal(size=(600, 64))), kinds


def test_the_silhouette_is_the_usual_one(families):
    descriptors, kinds = families
    assert silhouette(descriptors, kinds) == pytest.approx(
        silhouette_score(descriptors, kinds, metric="cosine"), abs=1e-4
    )


def test_families_and_sub_families_are_found_without_being_counted(families):
    descriptors, kinds = families
    table = group(descriptors, None, None).to_pydict()
    assert adjusted_rand_score(table["group"], kinds // 2) == 1
    assert adjusted_rand_score(10 * np.array(table["group"]) + table["subgroup"], kinds) == 1
    assert (sum(table["typical"]), sum(table["typical_of_subgroup"]), sum(table["outlier"])) == (6, 12, 0)


def test_any_number_of_groups_largest_first_each_with_its_most_typical_member(families):
    table = group(families[0], 37, 1).to_pandas()
    sizes = table.groupby("group").size().tolist()
    assert len(sizes) == 37
    assert sizes == sorted(sizes, reverse=True)
    best = table[table.typical].sort_values("group").similarity
    assert best.tolist() == table.groupby("group").similarity.max().tolist()


@pytest.mark.parametrize("count", [None, 100])
def test_strangers_are_outliers_even_in_groups_of_their_own(families, count):
    descriptors = np.vstack([families[0], unit(np.random.default_rng(1).normal(size=(3, 64)))])
    assert np.flatnonzero(group(descriptors, count, None)["outlier"].to_numpy()).tolist() == [600, 601, 602]


@pytest.mark.parametrize("size", [1, 3, 200])
def test_copies_of_one_shape_are_one_group(families, size):
    table = group(families[0][[0] * size], None, None).to_pydict()
    assert set(table["group"]) == set(table["subgroup"]) == {0}
    assert not any(table["outlier"])


def test_given_groups_keep_their_numbers_even_with_gaps(families):
    descriptors, kinds = families
    table = group(descriptors, None, None, groups=3 * (kinds // 2))
    assert table["group"].to_pylist() == (3 * (kinds // 2)).tolist()
    assert adjusted_rand_score(table["group"].to_numpy() + table["subgroup"].to_numpy(), kinds) == 1


def test_more_groups_than_shapes_are_refused(families):
    with pytest.raises(UserError, match="601 groups"):
        group(families[0], 601, None)
