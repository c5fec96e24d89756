import shutil
import tracemalloc
from itertools import combinations

import numpy as np
import pytest

from benchmarks.planted import drilled, longer, mesh_of, mirrored, subdivided, transformed
from pipeline.errors import UserError
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.types import Geometry
from pipeline.retrieval import linking, workers
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.geometry_store import read_surfaces
from pipeline.retrieval.saved_pairs import Options
from pipeline.runs.layout import DUPLICATES_CSV
from tests.geometry.registration.solids import o_ring, washer
from tests.stock import part, stocked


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


def forget(collection):
    shutil.rmtree((collection.run.location / "index").path, ignore_errors=True)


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
    forget(collection)
    monkeypatch.setattr(workers, "PARALLEL_SECONDS", 0)
    monkeypatch.setattr(workers, "BATCH_SECONDS", 0.01)
    assert kinds(collection.find_duplicates()) == alone


@pytest.mark.parametrize("options", [{}, {"mirrored": True}, {"tolerance": "0.2%"}])
def test_a_second_search_compares_and_measures_nothing(collection, options, monkeypatch):
    first = collection.find_duplicates(**options)
    for step in ("overlay", "read_surfaces"):
        monkeypatch.setattr(linking, step, None)
    again = Collection.open(collection.run.location).find_duplicates(**options)
    assert [(p.a, p.b, p.kind, p.set, p.deviation) for p in again] == [
        (p.a, p.b, p.kind, p.set, p.deviation) for p in first
    ]


def test_the_tolerance_decides(collection):
    assert ("crank", "crank-fine") not in kinds(collection.find_duplicates("0.001mm"))
    assert ("crank", "crank-longer") in kinds(collection.find_duplicates("2%"))


def test_the_file_gives_back_the_pairs(collection):
    assert collection.duplicates() is None
    pairs = collection.find_duplicates(scaled=True)
    collection.save_duplicates(pairs, Options(scaled=True))
    read = Collection.open(collection.run.location).duplicates()
    assert [(pair.a, pair.b, pair.kind) for pair in read] == [(pair.a, pair.b, pair.kind) for pair in pairs]
    np.testing.assert_allclose(
        [pair.transform for pair in read], [pair.transform for pair in pairs], atol=1e-5
    )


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


DIAMETERS = 60 + 0.25 * np.arange(14)


@pytest.fixture(scope="module")
def washers(trained_run, tmp_path_factory):
    """A size series, and coarse exports of two. Their facets lie nearer the next smaller washer."""
    shapes = {f"x/{n:02}.stl": washer(outer, 30, 3, 96) for n, outer in enumerate(DIAMETERS)}
    shapes |= {f"x/{n:02}-coarse.stl": washer(DIAMETERS[n], 30, 3, 32) for n in (4, 9)}
    return Collection.open(stocked(trained_run, tmp_path_factory.mktemp("washers"), shapes))


def in_stock(pairs):
    return [pair for pair in pairs if pair.a.startswith("x/")]


def test_a_coarse_export_is_paired_with_its_own_size_alone(washers):
    assert set(kinds(washers.find_duplicates())) == {("04", "04-coarse"), ("09", "09-coarse")}


def test_a_stated_tolerance_lists_every_pair_and_sets_do_not_chain(washers):
    pairs = in_stock(washers.find_duplicates("0.55mm"))
    fine = {pair for pair in kinds(pairs) if "coarse" not in "".join(pair)}
    assert fine == {(f"{a:02}", f"{b:02}") for a, b in combinations(range(len(DIAMETERS)), 2) if b - a <= 4}
    set_of = {row: pair.set for pair in pairs if pair.set for row in (pair.row_a, pair.row_b)}
    listed = {(pair.row_a, pair.row_b): pair.set for pair in pairs}
    assert len(set(set_of.values())) >= 3
    for (a, b), number in listed.items():
        assert number == (set_of.get(a) if set_of.get(a) == set_of.get(b) else None)
    for row, number in set_of.items():
        first = min(other for other in set_of if set_of[other] == number)
        assert row == first or listed[first, row] == number


def test_the_best_fit_decides_the_set(washers):
    pairs = in_stock(washers.find_duplicates("0.15mm"))
    sets = {next(iter(kinds([pair]))): pair.set for pair in pairs}
    assert sets["04", "04-coarse"] and sets["09", "09-coarse"]
    assert ("03", "04-coarse") in sets


def test_pairs_without_a_set_survive_the_file(washers):
    pairs = washers.find_duplicates("0.15mm")
    washers.save_duplicates(pairs, Options("0.15mm"))
    assert None in [pair.set for pair in pairs]
    assert [pair.set for pair in Collection.open(washers.run.location).duplicates()] == [
        pair.set for pair in pairs
    ]


def test_a_file_of_release_0_3_0_opens(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    (run / DUPLICATES_CSV).write_bytes(b"a,b\n1,2\n")
    with pytest.raises(UserError, match="run that again"):
        Collection.open(run).duplicates()
    (run / DUPLICATES_CSV).write_bytes(
        b"a,b,deviation,kind,scale,set,row_a,row_b,transform\r\n"
        b'p.stl,q.stl,0.0123,scaled,2.0,1,0,3,"[0.5, 0, 0, 0, 0, 0.5, 0, 0, 0, 0, 0.5, 7, 0, 0, 0, 1]"\r\n'
    )
    (pair,) = Collection.open(run).duplicates()
    assert (pair.deviation, pair.kind, pair.set, pair.row_b, pair.transform[2, 3]) == (
        0.0123,
        "scaled",
        1,
        3,
        7,
    )


def test_each_transform_lays_b_over_a_also_by_way_of_exact_copies(collection):
    pairs = in_stock(collection.find_duplicates(mirrored=True, scaled=True))
    assert len(pairs) > 10
    for pair in pairs:
        a, b = read_surfaces(collection.geometry_store, [pair.row_a, pair.row_b])
        placed = moved(b.corners, np.linalg.inv(a.to_mm) @ pair.transform @ b.to_mm)
        assert np.linalg.norm(a.offsets(placed), axis=1).max() * a.radius <= pair.deviation + 1e-4


def test_measuring_a_mesh_takes_little_memory_beyond_its_own():
    ring = o_ring(1, 500)
    tracemalloc.start()
    Surface(ring).invariants()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120 * len(ring.faces)


@pytest.mark.parametrize("step", ["embedding_of", "overlay"])
def test_lack_of_memory_is_reported_with_the_shape(step, collection, monkeypatch):
    forget(collection)
    monkeypatch.setattr(linking, step, lambda *given: np.empty(1 << 60, np.uint8))
    with pytest.raises(UserError, match=r"not enough memory for the geometry of \S+\.\w+"):
        collection.find_duplicates()


def test_without_surfaces_nothing_unproven_is_listed(trained_run, tmp_path):
    shapes = {"x/a.stl": part("cube"), "x/b.stl": drilled(part("cube"), np.random.default_rng(0))}
    collection = Collection.open(stocked(trained_run, tmp_path, shapes, meshes=False))
    assert not collection.geometry_store.has_surfaces
    assert kinds(collection.find_duplicates()) == {}
    assert collection.search("x/a.stl", 1)[0].matches[0].id == "x/b.stl"
