import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.generated import write_catalogue
from pipeline.errors import UserError
from pipeline.retrieval.adding import add
from pipeline.retrieval.catalogue import MEASURES
from pipeline.retrieval.collection import Collection
from pipeline.runs.layout import ADDED, INDEX
from pipeline.runs.run import Run
from pipeline.storage import Location
from tests.servers import BUCKET, s3_server
from tests.stock import part, stocked, write_shapes

IN_S3 = f"""
import pipeline

print(*pipeline.add("s3://{BUCKET}/run", "s3://{BUCKET}/new").ids)
run = pipeline.open_run("s3://{BUCKET}/run")
print(*sorted(match.id for match in run.search("s3://{BUCKET}/new/a.stl", 2)[0].matches))
print(*[pair.a for pair in run.find_duplicates() if pair.b == "b.obj"])
"""


def measures(collection):
    return collection.geometry_store.metadata.select(MEASURES.names)


def best_match(collection, row):
    return replace(collection.search(row)[0].matches[0], path="")


def test_a_data_set_prepared_again_still_serves_the_shapes_it_kept(trained_run, tmp_path):
    run, source = shutil.copytree(trained_run, tmp_path / "run"), tmp_path / "source"
    before = Collection.open(trained_run)
    write_catalogue(source, len(before))
    (source / before.table["id"][0].as_py()).unlink()
    write_shapes(source, {"a/first.stl": part("cube"), "a/second.stl": part("crank")})
    shutil.rmtree(run / "dataset")
    build_dataset(source, run / "dataset", Settings())
    after = Collection.open(run)
    assert np.flatnonzero(~after.geometry_store.present).tolist() == [0]
    assert after.geometry_store.trouble.startswith("1 of")
    np.testing.assert_array_equal(after.surface(9).vertices, before.surface(9).vertices)
    assert best_match(after, 9) == best_match(before, 9)
    assert len(after.search(0)[0].matches) == 10
    assert [pair.b for pair in after.find_duplicates()] == [pair.b for pair in before.find_duplicates()]
    with pytest.raises(UserError, match="no longer"):
        after.surface(0)


def test_the_index_is_rebuilt_and_add_restores_a_deleted_batch(trained_run, tmp_path):
    run = stocked(trained_run, tmp_path, {"a.stl": part("cube")})
    before = Collection.open(run).search(part("cube"))
    shutil.rmtree(run / INDEX)
    assert Collection.open(run).search(part("cube")) == before
    shutil.rmtree(run / ADDED)
    assert Collection.open(run).geometry_store.trouble.startswith("1 of")
    done = add(run, tmp_path / "stock")
    assert (done.ids, done.restored) == ([], 1)
    assert Collection.open(run).search(part("cube")) == before


@pytest.mark.cluster
def test_a_run_in_s3_is_added_to_searched_and_compared(trained_run, tmp_path):
    source = write_shapes(tmp_path, {"a.stl": part("crank"), "b.obj": part("crank", 48)})
    with s3_server() as server:
        server.upload(trained_run, "run")
        server.upload(source, "new")
        printed = server.python(IN_S3)
    assert printed.splitlines() == ["a.stl b.obj", "a.stl b.obj", "a.stl"]


@pytest.fixture
def changed(trained_run, tmp_path):
    """A run whose data set was prepared again: its row 0 is gone, and row 1 is 2% longer."""
    run, source = shutil.copytree(trained_run, tmp_path / "run"), tmp_path / "source"
    write_catalogue(source, 96)
    shutil.copytree(source, tmp_path / "original")
    gone, edited = (source / id for id in Collection.open(run).table["id"][:2].to_pylist())
    gone.unlink()
    trimesh.load_mesh(edited).apply_scale([1.02, 1, 1]).export(edited)
    write_shapes(source, {"a/first.stl": part("cube")})
    shutil.rmtree(run / "dataset")
    build_dataset(source, run / "dataset", Settings())
    return run


def test_the_index_is_rebuilt_after_the_data_set_has_changed(changed, trained_run):
    shutil.rmtree(changed / INDEX)
    before = Collection.open(trained_run)
    for _ in range(2):  # The second reads what the first has stored.
        after = Collection.open(changed)
        assert np.flatnonzero(~after.geometry_store.present).tolist() == [0, 1]
        assert measures(after)[2:].equals(measures(before)[2:])
        np.testing.assert_array_equal(after.surface(9).vertices, before.surface(9).vertices)
        assert best_match(after, 50) == best_match(before, 50)
        assert len(after.search(0)[0].matches) == 10
        assert not any({pair.row_a, pair.row_b} == {0, 1} for pair in after.find_duplicates())


@pytest.mark.parametrize(("deleted", "lost"), [(None, 2), (INDEX, 2), ("dataset", 96)])
def test_add_restores_lost_geometry_and_makes_no_new_row_of_it(changed, trained_run, deleted, lost):
    if deleted:
        shutil.rmtree(changed / deleted)
    source = write_shapes(changed.with_name("original"), {"new.stl": part("crank")})
    done = add(changed, source)
    assert (done.ids, done.restored, done.known, done.rejected) == (["new.stl"], lost, 96 - lost, [])
    before, after = Collection.open(trained_run), Collection.open(changed)
    assert after.geometry_store.trouble is None and measures(after)[:96].equals(measures(before))
    np.testing.assert_array_equal(after.surface(1).vertices, before.surface(1).vertices)
    assert after.search(part("crank"), 1)[0].matches[0].id == "new.stl"
    assert add(changed, source).known == 97


def test_add_may_do_nothing_but_restore(changed):
    done = add(changed, changed.with_name("original"))
    assert (done.ids, done.restored, done.total) == ([], 2, 96)
    assert add(changed, write_shapes(changed.with_name("new"), {"b.stl": part("bolt")})).total == 97


def test_a_moved_run_finds_its_own_data_set_among_others(trained_run, tmp_path):
    old, new, alone = tmp_path / "old", tmp_path / "new", tmp_path / "alone"
    run = shutil.copytree(trained_run, old / "run")
    (run / "dataset").rename(old / "parts")
    outside = {"dataset": ["../parts", str(old / "parts")]}
    Run.open(run).record.model_copy(update=outside).write(Location.of(run))
    others = write_shapes(tmp_path / "others", {"a.stl": part("cube")})

    shutil.copytree(run, alone / "run")
    build_dataset(others, alone / "parts", Settings())
    assert Run.open(alone / "run").dataset.location.path == str(old / "parts")
    old.rename(new)
    build_dataset(others, old / "parts", Settings())
    assert Run.open(new / "run").dataset.location.path == str(new / "parts")
