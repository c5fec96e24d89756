"""The verdicts, order and extents of a search, on parts whose right answers are known."""

import numpy as np
import pytest
import trimesh
from manifold3d import Manifold

from benchmarks.planted import geometry_of, longer, mesh_of, mirrored, subdivided, transformed
from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.types import Geometry
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.query import ShapeQuery
from tests.stock import part, stocked


def scaled(shape, factor):
    return transformed(shape, factor * np.eye(3))


def ring(outer, bore, height, sides=64):
    hole = Manifold.cylinder(3 * height, bore / 2, quality=64, center=True)
    return geometry_of(Manifold.cylinder(height, outer / 2, quality=sides, center=True) - hole)


def nut(height):
    return ring(15, 8, height, sides=6)


def spring():
    turn, around = np.meshgrid(np.linspace(0, 24 * np.pi, 400), np.linspace(0, 2 * np.pi, 13), indexing="ij")
    radius = 3 + 0.4 * np.cos(around)
    points = [radius * np.cos(turn), radius * np.sin(turn), 0.42 * turn + 0.4 * np.sin(around)]
    index = np.arange(turn.size).reshape(turn.shape)
    quads = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1).reshape(-1, 4)
    return Geometry(np.stack(points, -1).reshape(-1, 3), trimesh.geometry.triangulate_quads(quads))


@pytest.fixture(scope="module")
def collection(trained_run, tmp_path_factory):
    crank, rng = part("crank"), np.random.default_rng(0)
    shapes = {
        "crank/large.stl": scaled(crank, 4),
        "crank/left.stl": mirrored(crank),
        "crank/left-large.stl": scaled(mirrored(crank), 2),
        "crank/same.stl": part("crank", 40),
        "flange/large.stl": scaled(part("flange"), 3),
        "flange/same.stl": part("flange"),
        "flange/small.stl": scaled(part("flange"), 0.3),
        "washer/20.stl": ring(20, 10, 2.2),
        "washer/21.stl": ring(21, 10, 2.1),
        "washer/22.stl": ring(22, 8, 2),
        "washer/narrow.stl": ring(20, 18, 2.2),
        "rod.stl": geometry_of(Manifold.cylinder(32, 3.2, quality=48)),
        "bolt.stl": part("bolt"),
    }
    shapes |= {f"nut/{height}.stl": nut(height) for height in (5.5, 7.5)}
    shapes |= {f"bush/{height}.stl": ring(13.8, 8, height) for height in (6.3, 6.5, 6.7)}
    shapes |= {f"crowd/{number}.stl": subdivided(part("tetrahedron"), rng) for number in range(16)}
    shapes |= {f"series/{size}.stl": scaled(ring(10, 9, 30), size / 10) for size in range(5, 35)}
    return Collection.open(stocked(trained_run, tmp_path_factory.mktemp("verdicts"), shapes))


def search(collection, shape, *arguments, **options):
    return collection.search(randomly_posed(shape, np.random.default_rng(1)), *arguments, **options)[0]


def listed(result):
    return [(match.id, match.verdict) for match in result.matches]


def test_the_copy_comes_before_the_mirror_image_and_the_other_size(collection):
    result = search(collection, part("crank", 64))
    assert listed(result)[:4] == [
        ("crank/same.stl", "copy"),
        ("crank/left.stl", "mirrored"),
        ("crank/large.stl", "resized"),
        ("crank/left-large.stl", "similar"),
    ]
    assert [match.scale for match in result.matches[:3]] == pytest.approx([1, 1, 4], rel=0.003)
    assert (result.verdict, result.close) == ("copy", True)


@pytest.mark.parametrize(("id", "verdict"), [("crank/same.stl", "mirrored"), ("flange/same.stl", "resized")])
def test_the_querys_verdict_is_the_strongest_of_its_matches(collection, id, verdict):
    assert collection.search(id)[0].verdict == verdict


def test_the_mirror_image_of_a_symmetric_part_is_a_copy(collection):
    assert listed(search(collection, mirrored(part("flange", 48))))[0] == ("flange/same.stl", "copy")


def test_a_longer_part_is_only_similar_and_finds_its_own_size_first(collection):
    result = search(collection, longer(part("flange"), 0.05))
    assert listed(result)[0] == ("flange/same.stl", "similar")
    assert set(listed(result)[1:3]) == {("flange/large.stl", "similar"), ("flange/small.stl", "similar")}


@pytest.mark.parametrize("size", [5, 17, 34])
def test_the_copy_is_found_among_many_sizes_of_one_shape(collection, size):
    result = search(collection, scaled(ring(10, 9, 30), size / 10))
    assert listed(result)[0] == (f"series/{size}.stl", "copy")
    assert {match.verdict for match in result.matches[1:]} == {"resized"}


def test_every_copy_that_is_listed_is_called_one(collection):
    result = search(collection, part("tetrahedron"), 20)
    assert [match.verdict for match in result.matches] == ["copy"] * 16 + ["none"] * 4


@pytest.mark.parametrize("options", [{}, {"rerank": True}, {"same_size": True}])
def test_the_first_ten_are_the_same_at_any_count(collection, options):
    for row in range(0, len(collection), 27):
        one, ten, more, every = (
            collection.search(row, count, **options)[0].matches for count in (1, 10, 25, 500)
        )
        assert ten == more[:10] == every[:10]
        assert one == ten[:1]
        assert len({match.row for match in every}) == len(every)


def test_close_score_and_deviation_follow_the_verdict(collection):
    results = collection.search(range(0, len(collection), 9))
    for result in results:
        scores = [match.score for match in result.matches[result.verdict == "similar" :]]
        assert scores == sorted(scores, reverse=True)
    matches = [match for result in results for match in result.matches]
    assert {"none", "similar", "resized"} <= {match.verdict for match in matches}
    for match in matches:
        assert match.close == (match.verdict != "none") == (match.deviation is not None)
        assert match.score == pytest.approx(1 - match.deviation if match.close else 0.9 * match.similarity)


def test_a_bush_is_not_similar_to_a_nut(collection):
    close = [match.id for match in search(collection, nut(6.5), 30).matches if match.close]
    assert {"nut/5.5.stl", "nut/7.5.stl"} <= set(close)
    assert not [id for id in close if id.startswith("bush/")]
    close = [match.id for match in search(collection, ring(13.8, 8, 6.4), 30).matches if match.close]
    assert not [id for id in close if "nut" in id]


def test_a_spring_is_like_no_rod_bolt_or_tube(collection):
    result = search(collection, spring())
    assert (result.verdict, result.close, len(result.matches)) == ("none", False, 10)


def test_the_same_size_means_every_extent_within_eight_percent(collection):
    result = search(collection, ring(20, 10, 2.2), same_size=True)
    assert {match.id: match.extents for match in result.matches if match.id.startswith("washer/")} == {
        "washer/20.stl": [20, 20, 2.2],
        "washer/21.stl": [21, 21, 2.1],
        "washer/narrow.stl": [20, 20, 2.2],
    }


def test_a_scan_of_a_thin_wall_is_similar_to_its_part(collection):
    scan = np.array(mesh_of(ring(10, 9, 30)).sample(1500, seed=0))
    assert listed(search(collection, Geometry(scan)))[0] == ("series/10.stl", "similar")


def test_one_mesh_at_many_sizes_needs_no_icp_and_each_size_has_its_own_extents(collection, monkeypatch):
    aligned, align = [], ShapeQuery.register
    monkeypatch.setattr(ShapeQuery, "register", lambda *given: aligned.append(1) or align(*given))
    matches = collection.search("series/20.stl")[0].matches
    assert {match.verdict for match in matches} == {"resized"} and len(aligned) < 5
    for match in matches:
        size = int(match.id.removeprefix("series/").removesuffix(".stl"))
        assert match.extents == pytest.approx([3 * size, size, size], rel=2e-3)
