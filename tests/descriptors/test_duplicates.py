import numpy as np
import pytest

from benchmarks.planted import drilled, longer, mesh_of, mirrored, subdivided, transformed
from pipeline.descriptors import duplicates, linking, workers
from pipeline.descriptors.collection import Collection
from pipeline.errors import UserError
from pipeline.shapes.geometry import Geometry
from tests.descriptors.stock import part, stocked


@pytest.fixture(scope="module")
def collection(trained_run, tmp_path_factory):
    rng = np.random.default_rng(0)
    cloud = Geometry(np.array(mesh_of(part("bolt")).sample(900, seed=0)))
    shapes = {"x/cloud.npy": cloud, "x/cloud-moved.npy": cloud}
    for name in ("flange", "crank"):
        shapes |= {
            f"x/{name}.stl": part(name),
            f"x/{name}-fine.obj": part(name, 50),
            f"x/{name}-mirrored.ply": mirrored(part(name)),
            f"x/{name}-double.stl": transformed(part(name), 2 * np.eye(3)),
            f"x/{name}-holed.stl": drilled(part(name), rng),
            f"x/{name}-longer.stl": longer(part(name), 0.03),
        }
    return Collection.open(stocked(trained_run, tmp_path_factory.mktemp("duplicates"), shapes))


def kinds(pairs):
    return {
        tuple(sorted(id[2:].partition(".")[0] for id in (pair.a, pair.b))): pair.kind
        for pair in pairs
        if pair.a.startswith("x/")
    }


def test_true_copies_only_by_default(collection):
    assert kinds(collection.find_duplicates()) == {
        ("cloud", "cloud-moved"): "copy",
        ("crank", "crank-fine"): "copy",
        ("flange", "flange-fine"): "copy",
        ("flange", "flange-mirrored"): "copy",
        ("flange-fine", "flange-mirrored"): "copy",
    }


def test_mirrored_and_scaled_copies_are_named_when_asked_for(collection):
    found = kinds(collection.find_duplicates(mirrored=True, scaled=True))
    assert found["crank", "crank-fine"] == "copy"
    assert found["crank", "crank-mirrored"] == "mirrored"
    assert found["crank", "crank-double"] == found["flange-double", "flange-mirrored"] == "scaled"
    assert found["crank-double", "crank-mirrored"] == "mirrored+scaled"
    assert not any("holed" in name or "longer" in name for pair in found for name in pair)


def test_worker_processes_find_the_same(collection, monkeypatch):
    alone = kinds(collection.find_duplicates())
    monkeypatch.setattr(workers, "PARALLEL_SECONDS", 0)
    monkeypatch.setattr(workers, "BATCH_SECONDS", 0.01)
    assert kinds(collection.find_duplicates()) == alone


def test_the_tolerance_decides(collection):
    assert ("crank", "crank-fine") not in kinds(collection.find_duplicates("0.001mm"))
    assert ("crank", "crank-longer") in kinds(collection.find_duplicates("2%"))


def test_the_file_gives_back_the_pairs(collection):
    assert collection.duplicates() is None
    pairs = collection.find_duplicates(scaled=True)
    duplicates.write_pairs(collection.run.location, pairs)
    read = collection.duplicates()
    assert [(pair.a, pair.b, pair.kind) for pair in read] == [(pair.a, pair.b, pair.kind) for pair in pairs]
    np.testing.assert_allclose(
        [pair.transform for pair in read], [pair.transform for pair in pairs], atol=1e-5
    )
    (collection.run.location / duplicates.FILE).write_bytes(b"a,b\n1,2\n")
    with pytest.raises(UserError, match="run that again"):
        collection.duplicates()


def test_a_crowd_of_copies_costs_one_comparison_and_one_row_each(trained_run, tmp_path, monkeypatch):
    rng, compared, overlay = np.random.default_rng(0), [], linking.overlay
    holed = drilled(part("washer"), rng, bore=0.005)
    shapes = {f"x/{n}-plain.stl": part("washer", 32 + 8 * (n % 3)) for n in range(60)}
    shapes |= {f"x/{n}-holed.stl": subdivided(holed, rng) if n % 9 else holed for n in range(20)}
    collection = Collection.open(stocked(trained_run, tmp_path, shapes))
    monkeypatch.setattr(workers, "PARALLEL_SECONDS", np.inf)
    monkeypatch.setattr(linking, "overlay", lambda *given: compared.append(1) or overlay(*given))
    pairs = [pair for pair in collection.find_duplicates() if pair.a.startswith("x/")]
    assert len(pairs) == 59 + 19
    assert len({pair.set for pair in pairs}) == 2
    assert all(pair.a[-9:] == pair.b[-9:] for pair in pairs)
    assert len(compared) < 120


def test_without_surfaces_nothing_unproven_is_listed(trained_run, tmp_path):
    shapes = {"x/a.stl": part("cube"), "x/b.stl": drilled(part("cube"), np.random.default_rng(0))}
    collection = Collection.open(stocked(trained_run, tmp_path, shapes, meshes=False))
    assert not collection.holdings.has_surfaces
    assert kinds(collection.find_duplicates()) == {}
    assert collection.search("x/a.stl", 1)[0].matches[0].id == "x/b.stl"
