import os
import shutil

import numpy as np
import pytest

from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.retrieval.adding import add
from pipeline.retrieval.collection import Collection
from pipeline.storage import Location
from tests.stock import contents, part, write_shapes


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


@pytest.fixture
def source(tmp_path):
    return write_shapes(tmp_path / "new", {"crank.stl": part("crank"), "sub/cube.obj": part("cube")})


def test_new_shapes_follow_the_old_ones_which_stay_as_they_were(run, source):
    before = Collection.open(run)
    table, descriptors = before.run.table, before.descriptors
    (source / "broken.stl").write_bytes(b"solid")
    done = add(run, source)
    shutil.rmtree(source)
    after = Collection.open(run)
    assert done.ids == after.run.table["id"][len(table) :].to_pylist() == ["crank.stl", "sub/cube.obj"]
    assert [id for id, _ in done.rejected] == ["broken.stl"]
    assert after.run.table[: len(table)].equals(table)
    np.testing.assert_array_equal(after.descriptors[: len(table)], descriptors)
    nearest = (after.descriptors[-2:] @ after.run.model.centroids.T).argmax(axis=1)
    assert after.table["cluster"][-2:].to_pylist() == nearest.tolist()
    assert after.search(part("crank", 40), 1)[0].matches[0].id == "crank.stl"


def test_adding_twice_changes_nothing(run, source):
    add(run, source)
    before = contents(run)
    again = add(run, source)
    assert (again.ids, again.known) == ([], 2)
    assert contents(run) == before


def test_a_path_taken_by_other_content_gets_a_prefix_once(run, source):
    add(run, source)
    for name, id in (("bolt", "new/crank.stl"), ("washer", "new-2/crank.stl")):
        write_shapes(source, {"crank.stl": part(name)})
        assert add(run, source).ids == [id]
        assert add(run, source).ids == []
    collection = Collection.open(run)
    found = collection.search([part("crank"), part("bolt"), part("washer")], 1)
    assert [result.matches[0].id for result in found] == ["crank.stl", "new/crank.stl", "new-2/crank.stl"]


def test_a_subfolder_of_a_known_source_makes_no_second_copies(run, source):
    add(run, source)
    write_shapes(source, {"sub/bolt.stl": part("bolt")})
    done = add(run, source / "sub")
    assert (done.ids, done.known, done.outdated) == (["sub/bolt.stl"], 1, 0)
    assert add(run, source / "sub/bolt.stl").known == 1
    assert add(run, source).known == 3


def test_a_folder_around_a_known_source_makes_no_second_copies(run, source):
    add(run, source / "sub")
    done = add(run, source)
    assert (done.ids, done.known) == (["crank.stl"], 1)
    assert Collection.open(run).sources[1:] == [str(source)]


def test_it_deletes_nothing_and_says_what_a_sync_would(run, source):
    add(run, source)
    (source / "crank.stl").rename(source / "lever.stl")
    done = add(run, source)
    assert (done.ids, done.outdated, done.total) == (["lever.stl"], 1, 99)


def test_an_open_run_stays_as_it_was_opened(run, source):
    opened = []
    for name in ("bolt", "washer", "flange"):
        opened.append(Collection.open(run))
        add(run, write_shapes(source, {f"{name}.stl": part(name)}))
    assert [len(own.descriptors) for own in opened] == [96, 99, 100]
    found = [own.search(part("crank"), 1)[0].matches[0].id for own in opened]
    assert [id == "crank.stl" for id in found] == [False, True, True]


def test_a_second_writer_is_refused(run, source):
    with sole_writer(Location.of(run)), pytest.raises(UserError, match="Another command"):
        add(run, source)


def test_a_batch_may_have_its_own_unit_but_not_its_own_sampling(run, source):
    with pytest.raises(UserError, match="samples="):
        add(run, source, {"samples": 99})
    add(run, source, {"units": "in"})
    assert Collection.open(run).search(part("crank"), 1)[0].matches[0].scale == pytest.approx(25.4, rel=0.01)


def test_an_untouched_file_stays_known_when_a_newer_reader_meshes_it_differently(run, source):
    add(run, source)
    # Other content behind the same size and date is all that such a reader shows.
    file, status = source / "crank.stl", (source / "crank.stl").stat()
    write_shapes(source, {"crank.stl": part("crank")}, seed=1)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert add(run, source).known == 2
    file.touch()
    assert add(run, source).ids == ["new/crank.stl"]
