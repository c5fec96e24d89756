import shutil

import numpy as np
import pytest

import pipeline
from benchmarks.planted import mesh_of
from pipeline.datasets import store
from pipeline.errors import UserError
from pipeline.retrieval.partial import index
from pipeline.storage import Location
from tests.machined import bracket, joined, screw, shifted


def holders(run, query):
    return [
        match.id for match in pipeline.open_run(run).search(query, partial=True)[0].matches if match.close
    ]


def files(run):
    return sorted((run / "index").glob("regions-v1-*.parquet"))


def stored_hashes(run):
    return [hash for file in files(run) for hash in store.read_table(Location.of(file))["hash"].to_pylist()]


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


def test_a_body_is_stored_once_however_often_it_is_used(collection, shop_run):
    tray = collection.table["hash"][collection.row_of("tray.glb")].as_py()
    assert stored_hashes(shop_run).count(tray) == 2  # The whole, and the screw.


def test_the_index_follows_sync_and_remove(run, tmp_path):
    (folder := tmp_path / "vault").mkdir()
    mesh_of(joined(bracket(), shifted(screw(), 0, 0, 90))).export(folder / "a.stl")
    pipeline.sync(run, folder)
    written = files(run)
    assert holders(run, screw()) == ["a.stl"] and files(run) == written

    (folder / "a.stl").rename(folder / "b.stl")
    shutil.copy(folder / "b.stl", folder / "c.stl")
    pipeline.sync(run, folder)
    assert holders(run, screw()) == ["b.stl", "c.stl"]

    mesh_of(joined(bracket(), shifted(screw(30), 0, 0, 90))).export(folder / "b.stl")
    pipeline.sync(run, folder)
    assert (holders(run, screw()), holders(run, screw(30))) == (["c.stl"], ["b.stl"])

    pipeline.remove(run, ["b.stl", "c.stl"])
    assert holders(run, bracket()) == []
    assert set(stored_hashes(run)) == set(pipeline.open_run(run).table["hash"].to_pylist())


def test_a_missing_damaged_or_doubled_index_gives_the_same_answers(shop_run, tmp_path):
    run = shutil.copytree(shop_run, tmp_path / "run")
    first, second = files(run)
    shutil.copy(first, first.with_name("regions-v1-0.parquet"))
    shutil.copy(second, second.with_name("regions-v1-1.parquet"))
    (match,) = pipeline.open_run(run).search("bracket.stl", partial=True)[0].matches
    assert (match.id, match.count) == ("mount.stl", 1)
    for number, file in enumerate(files(run)):
        file.write_bytes(file.read_bytes()[: 500 * number])
    assert holders(run, "bracket.stl") == ["mount.stl"]
    assert sorted(stored_hashes(run)) == sorted(stored_hashes(shop_run))


def test_many_small_files_are_merged(run, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SMALL_FILES", 3)
    for length in range(20, 24):
        mesh_of(screw(length)).export(tmp_path / f"{length}.stl")
        pipeline.add(run, tmp_path / f"{length}.stl")
    assert len(files(run)) <= 3 and len(set(stored_hashes(run))) == len(pipeline.open_run(run))
    assert holders(run, screw(21)) == ["21.stl"]


def test_clouds_are_left_out_and_a_run_without_triangles_is_refused(run, few_parts, tmp_path):
    np.save(tmp_path / "cloud.npy", mesh_of(screw()).sample(500, seed=0))
    pipeline.add(run, tmp_path / "cloud.npy")
    assert holders(run, screw()) == []
    pipeline.prepare(few_parts, tmp_path / "set", {"meshes": False})
    bare = pipeline.train(tmp_path / "set", tmp_path / "bare", {"epochs": 1, "batch": 16}, track=False)
    with pytest.raises(UserError, match="needs triangles"):
        bare.search(screw(), partial=True)
