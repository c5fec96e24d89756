import shutil

import numpy as np
import pytest

from pipeline.datasets import store
from pipeline.retrieval.collection import Collection
from pipeline.storage import Location


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("boxes-*"))


def test_boxes_are_kept_and_found_by_content_not_by_row(run):
    rows = np.arange(30)
    measured = Collection.open(run).matcher.measures.boxes.extents(rows)
    file = Location.of(run / "index/boxes-v1.parquet")
    store.write_table(file, store.read_table(file).take(rows[::-1]))
    shutil.rmtree(run / "dataset")
    extents = Collection.open(run).matcher.measures.boxes.extents(np.arange(31))
    np.testing.assert_array_equal(extents[:30], measured)
    assert np.isnan(extents[30]).all()


def test_a_run_that_cannot_be_written_to_still_gives_extents(run, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Location, "writing", refuse)
    assert (Collection.open(run).matcher.measures.boxes.extents(np.arange(30)) > 0).all()
