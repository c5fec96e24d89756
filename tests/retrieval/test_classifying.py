import numpy as np
import pytest

from pipeline.clustering.whitening import unit_rows
from pipeline.errors import UserError
from pipeline.retrieval.classifying import spreading, suggesting
from pipeline.retrieval.classifying.classification import Classification, labels_by_row

SIZES = [600, 200, 100, 50, 30, 20]


def families(noise=0.4, sizes=SIZES):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    descriptors = rng.normal(size=(len(sizes), 32))[truth] + noise * rng.normal(size=(len(truth), 32))
    return unit_rows(descriptors).astype(np.float32), truth


def classified(descriptors, truth, rows):
    found = Classification(descriptors, {int(row): str(truth[row]) for row in rows})
    return found, np.array(found.names, int)[found.result.classes] == truth


@pytest.mark.parametrize("candidates", [2500, 300])
def test_as_many_suggestions_as_families_find_them_all_and_classify_the_rest(monkeypatch, candidates):
    monkeypatch.setattr(suggesting, "CANDIDATES", candidates)
    descriptors, truth = families(0.2)
    rows = Classification(descriptors, {}).suggestions(len(SIZES))
    assert sorted(truth[rows]) == list(range(len(SIZES)))
    assert classified(descriptors, truth, rows)[1].all()


def test_a_family_without_a_label_is_marked_unsure_and_suggested_next():
    descriptors, truth = families()
    found, _ = classified(descriptors, truth, [0, 1, 600, 800, 900, 980])
    statuses = np.array(found.columns([])["status"])
    assert set(statuses[truth == 4]) == {"unlike"} and (statuses[truth != 4] == "unlike").mean() < 0.05
    assert found.result.confidence[truth == 4].max() < 0.5 < np.median(found.result.confidence)
    assert 4 in truth[found.suggestions(2)]


def test_confidence_is_low_for_labels_that_do_not_follow_shape():
    descriptors, truth = families()
    suppliers = np.random.default_rng(1).integers(0, 4, len(truth))
    found, is_right = classified(descriptors, suppliers, range(0, 1000, 10))
    assert found.result.confidence.mean() == pytest.approx(is_right.mean(), abs=0.08)


def test_where_families_overlap_the_surer_guesses_are_more_often_right():
    descriptors, truth = families(2, [200] * 5)
    found, is_right = classified(descriptors, truth, range(0, 1000, 10))
    thirds = np.array_split(is_right[np.argsort(found.result.confidence)], 3)
    assert thirds[0].mean() + 0.1 < thirds[1].mean() < thirds[2].mean()


def test_more_labels_than_centres_are_all_kept_and_used(monkeypatch):
    monkeypatch.setattr(spreading, "CENTRES", 40)
    descriptors, truth = families(0.8)
    found, is_right = classified(descriptors, truth, range(0, 1000, 2))
    assert is_right[::2].all() and (found.result.confidence[::2] == 1).all() and is_right.mean() > 0.97


@pytest.mark.parametrize("count", [1, 2, 50])
def test_identical_shapes_take_one_label_and_run_out_of_suggestions(count):
    found = Classification(np.ones((count, 4), np.float32) / 2, {0: "nut"})
    assert not found.result.classes.any() and not found.result.is_unlike.any()
    assert np.isfinite(found.result.confidence).all()
    assert sorted(found.suggestions(99)) == list(range(1, count))


def test_a_whole_id_labels_that_shape_alone_and_any_other_key_all_that_it_names(tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\na.stl,bolt\nnuts,nut\n")
    ids = ["a.stl", "old/a.stl", "nuts/b.stl", "nuts/c.stl"]
    assert labels_by_row(tmp_path / "labels.csv", ids) == ({0: "bolt", 2: "nut", 3: "nut"}, None)


def test_one_class_has_one_spelling_and_too_many_classes_are_refused():
    descriptors, _ = families(sizes=[2001])
    assert Classification(descriptors, {5: "Bolt", 1: "BOLT", 2: "anchor"}).names == ["anchor", "Bolt"]
    with pytest.raises(UserError, match="2,001 classes"):
        Classification(descriptors, {row: str(row) for row in range(2001)})
