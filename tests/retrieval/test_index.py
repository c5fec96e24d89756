import subprocess
import sys

import numpy as np
import pytest

from pipeline.retrieval import index
from pipeline.retrieval.index import Index, exact_nearest
from pipeline.storage import Location


@pytest.fixture
def descriptors(monkeypatch):
    monkeypatch.setattr(index, "LARGE", 2000)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 32))[rng.integers(60, size=4100)] + 0.6 * rng.normal(size=(4100, 32))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def test_exact_search_is_a_sort_of_the_dot_products(descriptors):
    rows, scores = exact_nearest(descriptors[:50], descriptors[-3:], 99)
    np.testing.assert_array_equal(rows, np.argsort(-descriptors[-3:] @ descriptors[:50].T))
    assert (np.diff(scores) <= 0).all()


def test_the_approximate_index_finds_nearly_all_neighbours(descriptors, tmp_path):
    stored, queries = descriptors[:4000], descriptors[4000:]
    rows, _ = Index(stored, Location.of(tmp_path)).nearest(queries, 10)
    truth, _ = exact_nearest(stored, queries, 10)
    assert np.mean([len(set(a) & set(b)) for a, b in zip(rows, truth)]) >= 9.5


def test_a_stored_index_serves_a_few_more_rows_but_not_other_descriptors(descriptors, tmp_path):
    folder = Location.of(tmp_path)
    Index(descriptors[:4000], folder).build()
    built = folder.names()
    assert Index(descriptors, folder).nearest(descriptors[[5, 4050]], 1)[0].tolist() == [[5], [4050]]
    assert folder.names() == built
    assert Index(descriptors[::-1].copy(), folder).nearest(descriptors[:1], 1)[0].tolist() == [[4099]]
    assert set(built).isdisjoint(folder.names())


def test_a_stored_index_follows_rows_that_are_deleted_or_revised(descriptors, tmp_path):
    folder, keys = Location.of(tmp_path), np.delete(np.arange(4000), [3, 4])
    Index(descriptors[:4000], folder).build()
    built, changed = folder.names(), descriptors[keys]
    changed[1001] = descriptors[4050]
    rows, scores = Index(changed, folder, keys).nearest(descriptors[[5, 4050, 3, 1003]], 1)
    assert rows[:2].tolist() == [[3], [1001]] and (scores[2:] < 0.99).all()
    assert folder.names() == built


def test_a_mask_is_applied_before_the_ranking(descriptors, tmp_path):
    for step in (2, 50):
        allowed = np.arange(len(descriptors)) % step == 1
        rows = Index(descriptors, Location.of(tmp_path)).nearest_among(descriptors[0], 20, allowed)
        assert rows.tolist() == (1 + step * np.argsort(-descriptors[allowed] @ descriptors[0])[:20]).tolist()


def test_a_folder_that_cannot_be_written_still_gives_answers(descriptors, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Location, "write_bytes", refuse)
    assert Index(descriptors, Location.of(tmp_path)).nearest(descriptors[7:8], 1)[0].tolist() == [[7]]


def test_on_macos_faiss_stays_out_of_the_callers_process(descriptors, tmp_path):
    np.save(tmp_path / "rows.npy", descriptors)
    (tmp_path / "unguarded.py").write_text(
        "import sys, numpy as np\n"
        "from pipeline.clustering import isolation\n"
        "from pipeline.retrieval import grouping, index\n"
        "from pipeline.storage import Location\n"
        "isolation.NEEDS_OWN_PROCESS, index.LARGE, rows = True, 2000, np.load('rows.npy')\n"
        "print(index.Index(rows, Location.of('index')).nearest(rows[7:8], 1)[0].item())\n"
        "print(len(grouping.group(rows[:99], 3, 1)), 'faiss' in sys.modules)\n"
    )
    done = subprocess.run(
        [sys.executable, "unguarded.py"], cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    assert done.stdout.split() == ["7", "99", "False"], done.stderr
