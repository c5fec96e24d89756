import numpy as np
import pytest

from pipeline.config import PrepareSettings
from pipeline.datasets.splits import Parts, annotated, digest_of
from pipeline.errors import UserError
from tests.files import part


def parts_of(dataset, **settings):
    parts = Parts.of(dataset, annotated(dataset, PrepareSettings(**settings)))
    return {name: rows.tolist() for name, rows in vars(parts).items()}


def test_copies_are_trained_on_once_and_validation_stands_in_for_a_missing_test_split(build):
    tree = {"train/a.off": part(0), "train/b.off": part(0), "train/c.off": part(1), "val/d.off": part(2)}
    _, dataset = build(tree)
    assert parts_of(dataset) == {"train": [0, 1, 2], "test": [3], "distinct": [0, 2, 3], "trained_on": [0, 2]}
    assert parts_of(dataset, split="none")["trained_on"] == [0, 2, 3]
    assert parts_of(build({"test/e.off": part(3)})[1])["test"] == [0]


def test_folders_that_are_not_there_are_refused(build):
    with pytest.raises(UserError, match="split=folders: no shape"):
        parts_of(build({"a/1.off": part(0)})[1], split="folders")


def test_a_shape_that_is_held_out_is_not_trained_on_under_another_name(build):
    tree = {"test/a.off": part(0), "train/b.off": part(0), "train/c.off": part(1), "train/d.off": part(2)}
    _, dataset = build(tree | {"val/e.off": part(2)})
    assert parts_of(dataset) == {"train": [2], "test": [0], "distinct": [0, 2, 3], "trained_on": [2]}
    begun_earlier = Parts.of(dataset, annotated(dataset, PrepareSettings()), digest_of(np.array([1, 2, 3])))
    assert begun_earlier.trained_on.tolist() == [1, 2, 3]
