import numpy as np
import pytest

from benchmarks import pieces
from benchmarks.planted import geometry_of
from pipeline.errors import UserError
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.types import Geometry
from tests.files import CORNERS, TRIANGLES
from tests.geometry.registration.solids import box, rod
from tests.machined import bracket, flanged_pipe, screw, where


def search(collection, query, **options):
    return collection.search(query, partial=True, **options)[0]


def turned(shape):
    return pieces.turned(shape, np.random.default_rng(1))


def furthest(collection, match, query):
    """The greatest distance of the query's vertices from the match, over all its occurrences."""
    surface, points = Surface(pieces.in_mm(collection, match.row)), query.vertices[query.used_vertices()]
    placed = moved(points, np.array([one.transform for one in match.occurrences]))
    return lengths(surface.offsets((placed - surface.centre) / surface.radius)).max() * surface.radius


def test_a_part_finds_the_assemblies_that_hold_it_and_not_one_with_a_longer_screw(collection):
    query = turned(screw())
    matches = {match.id: match for match in search(collection, query).matches}
    assert {id: (match.verdict, match.count) for id, match in matches.items()} == {
        "screw.stl": ("copy", 1),
        "mount.stl": ("body", 2),
        "tray.glb": ("body", 200),
    }
    assert {one.body for one in matches["tray.glb"].occurrences} == {f"=M6 <{place}>" for place in range(200)}
    assert len({tuple(one.position.round()) for one in matches["tray.glb"].occurrences}) == 200
    assert matches["screw.stl"].body is None and matches["mount.stl"].body == "body 2"
    assert all(furthest(collection, match, query) < 0.05 for match in matches.values())


def test_a_step_body_is_found_under_its_name_and_in_the_units_given(collection):
    key = Geometry(CORNERS * 0.3, np.array(TRIANGLES))
    (match,) = search(collection, key, units="cm").matches
    assert (match.id, match.body, match.count) == ("gearbox.step", "key", 2)
    assert np.allclose([one.position for one in match.occurrences], [[1.5, 3, 6], [41.5, 3, 6]], atol=1e-3)
    assert not search(collection, key).close


def test_a_stored_part_is_not_its_own_match_and_conditions_apply(collection):
    assert [match.id for match in search(collection, "screw.stl").matches] == ["mount.stl", "tray.glb"]
    assert [match.id for match in search(collection, "screw.stl", where="length<200").matches] == [
        "mount.stl"
    ]
    assert search(collection, "screw.stl", where="length<0").verdict == "none"
    assert len(search(collection, "screw.stl", count=1).matches) == 1


def test_a_mirror_image_is_not_the_part(collection):
    assert [match.id for match in search(collection, "bracket.stl").matches] == ["mount.stl"]


def test_a_flange_is_found_on_other_parts_in_other_triangles_but_not_with_another_bolt_circle(collection):
    query = turned(where(flanged_pipe(40), lambda x, y, z: (z < 5) & ((z < 0) | (np.hypot(x, y) > 17))))
    result = search(collection, query)
    assert {match.id for match in result.matches} == {"pipe.stl", "block.stl"}
    assert result.verdict == "piece" and not result.plain
    for match in result.matches:
        assert match.covered > 0.98 and 0 < match.gap < 0.1 and furthest(collection, match, query) < 0.3


@pytest.mark.parametrize("kind", ["half", "quarter", "scan", "half, capped"])
def test_a_piece_finds_its_whole(collection, kind):
    query = turned(pieces.KINDS[kind](bracket(), np.random.default_rng(3)))
    assert "bracket.stl" in [match.id for match in search(collection, query).matches[:3]]


def test_a_piece_of_a_body_names_it_and_all_its_instances(collection):
    query = turned(where(screw(), lambda x, y, z: x > -1))
    (tray,) = (match for match in search(collection, query).matches if match.id == "tray.glb")
    assert (tray.verdict, tray.count) == ("piece", 200) and furthest(collection, tray, query) < 0.01


def test_a_flat_patch_is_too_plain(collection):
    result = search(collection, turned(where(geometry_of(box(3, 3, 3)), lambda x, y, z: z > 0)))
    assert (result.verdict, result.close, result.matches) == ("plain", False, [])


def test_a_query_that_nothing_holds_gets_no_close_match(collection):
    assert not search(collection, geometry_of(rod(7, 9, 5) + rod(2, 31, 7))).close
    assert search(collection, geometry_of(box(1e5, 2e5, 3e5))).matches == []


@pytest.mark.parametrize(
    "points", [CORNERS[:4], CORNERS, np.linspace([0, 0, 0], [9, 9, 9], 50), np.repeat(CORNERS, 300, axis=0)]
)
def test_a_cloud_that_is_no_surface_is_refused(collection, points):
    with pytest.raises(UserError, match=r"too few points|line"):
        search(collection, points)


def test_graphs_and_options_for_whole_shapes_are_refused(collection):
    with pytest.raises(UserError, match="graph"):
        search(collection, np.array([[0, 1], [1, 2]]))
    with pytest.raises(UserError, match="leave out same-size"):
        search(collection, "screw.stl", same_size=True)


def test_duplicates_finds_parts_inside_assemblies(collection):
    def found(**options):
        return {
            (one.part, one.assembly, one.kind, len(one.occurrences))
            for one in collection.find_contained(**options)
        }

    plain = found()
    assert plain == {
        ("bracket.stl", "mount.stl", "copy", 1),
        ("screw.stl", "mount.stl", "copy", 2),
        ("screw.stl", "tray.glb", "copy", 200),
    }
    assert found(mirrored=True) - plain == {("bracket.stl", "long mount.stl", "mirrored", 1)}
    assert ("screw.stl", "long mount.stl", "copy", 1) in found(tolerance="0.5mm")
    assert len(found(where="length<200")) == 2
