import pyarrow as pa

from pipeline.evaluation import protocol
from pipeline.evaluation.protocol import Protocol


def scored(dataset, labels, splits):
    """The data set's rows that query, and that classifiers are fitted to."""
    table = pa.table({"label": pa.array(labels, pa.string()), "split": pa.array(splits, pa.string())})
    found = Protocol.of(dataset, table)
    return found.rows[found.queries].tolist(), found.rows[found.examples].tolist()


def test_test_shapes_query_and_only_training_shapes_are_fitted_to(parts_dataset):
    labels, splits = [None] * 6 + ["a", "b"] * 45, ["test", "train", "val"] * 32
    assert scored(parts_dataset, labels, splits) == (list(range(6, 96, 3)), list(range(7, 96, 3)))


def test_without_a_split_all_labelled_shapes_query_and_no_classifier_is_fitted(parts_dataset):
    assert scored(parts_dataset, ["a", "b", None] * 32, [None] * 96) == (
        [row for row in range(96) if row % 3 < 2],
        [],
    )


def test_one_class_or_a_class_a_shape_is_not_scored(parts_dataset):
    for labels in (["a"] * 96, list(map(str, range(96)))):
        assert scored(parts_dataset, labels, ["test", "train"] * 48) == ([], [])


def test_a_large_set_is_scored_on_one_sample_from_all_over_it(parts_dataset, monkeypatch):
    monkeypatch.setattr(protocol, "MOST_QUERIES", 20)
    first, again = (scored(parts_dataset, ["a", "b"] * 48, [None] * 96)[0] for _ in range(2))
    assert first == again and len(first) == 20 and first[-1] - first[0] > 48
