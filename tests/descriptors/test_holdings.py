import shutil

import numpy as np
import pytest

from pipeline.config import Settings
from pipeline.descriptors.collection import Collection
from pipeline.descriptors.holdings import ADDED, BATCHES, INDEX
from pipeline.errors import UserError
from pipeline.shapes.building import build_dataset
from pipeline.shapes.parts import write_catalogue
from tests.descriptors.stock import part, stocked, write_shapes
from tests.runtime.servers import BUCKET, s3_server

IN_S3 = f"""
import pipeline

print(*pipeline.add("s3://{BUCKET}/run", "s3://{BUCKET}/new").ids)
run = pipeline.open_run("s3://{BUCKET}/run")
print(*sorted(match.id for match in run.search("s3://{BUCKET}/new/a.stl", 2)[0].matches))
print(*[pair.a for pair in run.find_duplicates() if pair.b == "b.obj"])
"""


def test_a_data_set_prepared_again_still_serves_the_shapes_it_kept(trained_run, tmp_path):
    run, source = shutil.copytree(trained_run, tmp_path / "run"), tmp_path / "source"
    before = Collection.open(trained_run)
    write_catalogue(source, len(before))
    (source / before.table["id"][0].as_py()).unlink()
    write_shapes(source, {"a/first.stl": part("cube"), "a/second.stl": part("crank")})
    shutil.rmtree(run / "dataset")
    build_dataset(source, run / "dataset", Settings())
    after = Collection.open(run)
    assert np.flatnonzero(~after.holdings.present).tolist() == [0]
    assert after.holdings.trouble.startswith("1 of")
    np.testing.assert_array_equal(after.surface(9).vertices, before.surface(9).vertices)
    assert after.search(9)[0].matches[0] == before.search(9)[0].matches[0]
    assert len(after.search(0)[0].matches) == 10
    assert [pair.b for pair in after.find_duplicates()] == [pair.b for pair in before.find_duplicates()]
    with pytest.raises(UserError, match="no longer"):
        after.surface(0)


def test_the_index_is_rebuilt_but_added_shapes_are_not_guessed(trained_run, tmp_path):
    run = stocked(trained_run, tmp_path, {"a.stl": part("cube")})
    invariants = Collection.open(run).invariants
    shutil.rmtree(run / INDEX)
    np.testing.assert_array_equal(Collection.open(run).invariants, invariants)
    (run / ADDED / BATCHES).write_text('{"format": 99}')
    with pytest.raises(UserError, match="upgrade"):
        Collection.open(run).search(0)
    shutil.rmtree(run / ADDED)
    with pytest.raises(UserError, match="restore"):
        Collection.open(run).search(0)


@pytest.mark.cluster
def test_a_run_in_s3_is_added_to_searched_and_compared(trained_run, tmp_path):
    source = write_shapes(tmp_path, {"a.stl": part("crank"), "b.obj": part("crank", 48)})
    with s3_server() as server:
        server.upload(trained_run, "run")
        server.upload(source, "new")
        printed = server.python(IN_S3)
    assert printed.splitlines() == ["a.stl b.obj", "a.stl b.obj", "a.stl"]
