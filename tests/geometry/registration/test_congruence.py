import numpy as np
import pytest
import trimesh
from manifold3d import CrossSection, Manifold

from benchmarks.planted import (
    AWKWARD,
    drilled,
    geometry_of,
    longer,
    mirrored,
    subdivided,
    thicker,
    transformed,
)
from pipeline.datasets.generated import randomly_posed
from pipeline.errors import UserError
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.icp import moved, scale_of
from pipeline.geometry.registration.proposals import Proposals
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from tests.geometry.registration.solids import BY_DIMENSION, angle, box, o_ring, rod, washer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compare(rng):
    def compare(first, second, tolerance="auto", **kinds):
        fixed, moving = (Surface(randomly_posed(shape, rng)) for shape in (first, second))
        return overlay(moving, fixed, Tolerance.parse(tolerance), **kinds)

    return compare


def part(name, segments=32):
    return geometry_of(AWKWARD[name](segments))


@pytest.mark.parametrize("name", AWKWARD)
def test_a_copy_with_other_facets_is_found_and_a_longer_one_is_not(name, compare, rng):
    assert compare(part(name), subdivided(part(name, 20), rng))
    assert not compare(part(name), longer(part(name), 0.03))


@pytest.mark.parametrize("name", sorted(set(AWKWARD) - {"ball"}))
def test_a_tolerance_far_finer_than_the_facets_still_finds_an_exact_copy(name, compare, rng):
    assert compare(part(name), subdivided(part(name), rng), "0.002mm")


@pytest.mark.parametrize("name", ["washer", "flange", "bolt", "squat-rod", "tetrahedron", "cube"])
def test_one_small_hole_parts_a_symmetric_shape_from_its_original_but_not_from_its_copy(name, compare, rng):
    holed = drilled(part(name), rng, bore=0.01)
    assert compare(holed, subdivided(holed, rng))
    for tolerance in ("auto", "0.1%"):
        assert not compare(part(name), holed, tolerance)
        assert not compare(holed, part(name), tolerance)


@pytest.mark.parametrize("facets", [(16, 16), (32, 96), (50, 36), (64, 12)], ids=str)
@pytest.mark.parametrize("dimension", BY_DIMENSION)
def test_one_percent_of_a_dimension_makes_another_part_whatever_the_facets(dimension, facets, compare, rng):
    make, (first, second) = BY_DIMENSION[dimension], facets
    assert compare(make(1, first), subdivided(make(1, second), rng))
    assert not compare(make(1, first), subdivided(make(1.01, second), rng))


@pytest.mark.parametrize("facets", [16, 32])
def test_turning_coarse_facets_out_of_step_hides_no_thicker_ring(facets, compare, rng):
    assert compare(o_ring(1, facets), o_ring(1, 24))
    for _ in range(3):
        assert not compare(o_ring(1, facets), subdivided(o_ring(1.01, facets), rng))


def test_a_coarse_ball_is_not_one_that_is_one_percent_larger(compare, rng):
    small, large = (geometry_of(Manifold.sphere(radius, 16)) for radius in (10, 10.1))
    for _ in range(8):
        assert not compare(small, subdivided(large, rng))


def test_a_long_bar_with_rounded_edges_is_not_one_with_sharp_edges(compare):
    def bar(radius, facets):
        outline = CrossSection.square((30 - 2 * radius, 20 - 2 * radius)).offset(radius, quality=facets)
        return geometry_of(outline.extrude(3000))

    assert compare(bar(0.5, 16), bar(0.5, 40))
    assert not compare(bar(0.5, 16), bar(0.7, 40))
    assert not compare(bar(0.5, 16), geometry_of(box(30, 20, 3000)))


def test_a_long_shaft_with_a_flat_is_not_a_plain_one(compare):
    shaft = rod(10, 2000, 48)
    assert not compare(geometry_of(shaft), geometry_of(shaft - box(2, 30, 15).translate((10.3, 0, 400))))


ROUNDINGS = {
    "two decimals": lambda points: points.round(2),
    "four decimals of an inch": lambda points: (points / 25.4).round(4) * 25.4,
    "six digits, a metre away": lambda points: np.char.mod("%.6g", points + 1000).astype(float),
    "single precision, 50 m away": lambda points: (points + 50_000).astype(np.float32),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_explains_a_difference_but_not_a_thicker_part(rounding, rng):
    def written(shape):
        posed = randomly_posed(subdivided(shape, rng), rng)
        return Surface(Geometry(ROUNDINGS[rounding](posed.vertices), posed.faces))

    original, auto = Surface(part("crank")), Tolerance.parse("auto")
    assert overlay(written(part("crank")), original, auto)
    assert not overlay(written(thicker(part("crank"), 0.015)), original, auto)


def test_round_dimensions_are_not_taken_for_rounding():
    first, second = (Surface(geometry_of(box(100, 60, height))) for height in (1, 1.01))
    assert not overlay(first, second, Tolerance.parse("auto"))


def test_two_exports_in_one_place_need_no_search(monkeypatch):
    monkeypatch.delattr(Proposals, "first")
    found = overlay(Surface(part("flange")), Surface(part("flange", 50)), Tolerance.parse("auto"))
    np.testing.assert_allclose(found.transform, np.eye(4), atol=1e-9)


def test_a_part_that_is_only_just_asymmetric_is_found_in_its_one_right_pose(compare):
    def plate(facets):
        holes = [rod(radius, 99, facets).translate((x, 0, 0)) for radius, x in ((4, -20), (4.05, 20))]
        return geometry_of(box(80, 30, 5) - holes[0] - holes[1])

    for _ in range(6):
        assert compare(plate(16), plate(28))


def test_a_stated_tolerance_is_met_in_the_best_pose_not_only_the_centred_one(compare):
    # Shifted by half the extra wall, the corners of the two are 0.707 mm apart.
    assert compare(angle(3, 1000), angle(4, 1000), "0.73mm")
    assert not compare(angle(3, 1000), angle(4, 1000), "0.45mm")
    assert compare(washer(10, 5.3, 1, 48), washer(11.8, 6.4, 1.6, 32), "1mm")


def test_a_hole_in_a_sheet_thinner_than_the_tolerance_is_seen(compare):
    sheet = box(100, 60, 0.05)
    holed = sheet - Manifold.cylinder(9, 0.3, quality=16, center=True).translate((13, 7, 0))
    assert not compare(geometry_of(sheet), geometry_of(holed), "0.1mm")
    assert not compare(geometry_of(holed), geometry_of(sheet), "0.1mm")
    assert compare(geometry_of(sheet), geometry_of(holed), "0.5mm")


def test_by_default_even_a_pinhole_counts(compare):
    sheet = box(100, 60, 0.05)
    assert not compare(
        geometry_of(sheet), geometry_of(sheet - Manifold.cylinder(9, 0.01, quality=16, center=True))
    )


def test_facets_excuse_no_change_to_flat_faces(compare):
    def spacer(step):
        rods = [Manifold.cylinder(height, radius, quality=16) for height, radius in ((4, 20), (4 + step, 10))]
        return geometry_of(rods[0] + rods[1])

    assert not compare(spacer(2), spacer(2.25))


def test_coarse_facets_elsewhere_excuse_no_change_to_a_hole(compare):
    def disc(bore):
        hole = Manifold.cylinder(9, bore / 2, quality=24, center=True).translate((30, 0, 0))
        return geometry_of(Manifold.cylinder(8, 50, quality=24, center=True) - hole)

    assert not compare(disc(5), disc(5.5))


def test_the_deviation_is_the_largest_gap_in_millimetres(compare):
    short, long = geometry_of(box(50, 30, 10)), geometry_of(box(50.4, 30, 10))
    assert compare(short, long, "0.25mm").hausdorff_distance == pytest.approx(0.2, abs=0.01)
    assert compare(short, long, "0.01in")
    assert not compare(short, long, "0.15mm")


@pytest.mark.parametrize("name", ["cube", "crank"])
def test_a_mirror_image_is_told_from_a_copy(name, compare):
    assert not compare(part(name), mirrored(part(name, 40)))
    assert compare(part(name), mirrored(part(name, 40)), mirrored=True).mirrored


def test_the_mirror_image_of_a_symmetric_part_is_a_true_copy(compare):
    assert not compare(part("flange"), mirrored(part("flange")), mirrored=True).mirrored


def test_a_scaled_copy_is_told_from_a_copy(compare):
    in_inches = transformed(part("bolt", 48), np.eye(3) / 25.4)
    assert not compare(part("bolt"), in_inches)
    assert not compare(part("bolt"), transformed(part("bolt"), 1.01 * np.eye(3)))
    found = compare(part("bolt"), in_inches, scaled=True)
    assert found.scaled
    assert scale_of(found.transform) == pytest.approx(25.4, rel=0.005)


def test_the_transform_lays_one_shape_over_the_other(rng):
    first, second = randomly_posed(part("crank"), rng), randomly_posed(part("crank"), rng)
    found = overlay(Surface(subdivided(second, rng)), Surface(first), Tolerance.parse("auto"))
    np.testing.assert_allclose(moved(second.vertices, found.transform), first.vertices, atol=1e-6)


def test_clouds_are_copies_only_if_their_points_coincide(compare, rng):
    mesh = trimesh.Trimesh(part("crank").vertices, part("crank").faces)
    points = mesh.sample(3000, seed=0)
    assert compare(Geometry(points), Geometry(rng.permutation(points)))
    assert not compare(Geometry(points), Geometry(mesh.sample(3000, seed=1)))
    assert compare(Geometry(points), Geometry(mesh.sample(3000, seed=1)), "5%")


def test_flat_shapes_stray_vertices_and_faces_without_area_do_no_harm(compare, rng):
    corners = np.array([[0, 0, 0], [9, 0, 0], [7, 5, 0], [0, 3, 0], [900, 0, 0]], float)
    flat = Geometry(corners[:4], np.array([[0, 1, 2], [0, 2, 3]]))
    assert compare(flat, Geometry(corners, np.array([[0, 1, 3], [1, 2, 3], [1, 1, 2]])))


@pytest.mark.parametrize("text", ["0.05", "-1mm", "0%", "50%", "1 furlong", ""])
def test_a_tolerance_needs_a_unit_and_a_sensible_amount(text):
    with pytest.raises(UserError, match=r"0\.05mm"):
        Tolerance.parse(text)


@pytest.mark.parametrize("factor", [1.003, 1.02])
def test_the_same_mesh_at_a_nearby_size_is_scaled_without_icp(factor, compare, monkeypatch):
    monkeypatch.delattr(Proposals, "first")
    flange = part("flange")
    found = compare(flange, Geometry(flange.vertices * factor, flange.faces), mirrored=True, scaled=True)
    assert found.scaled and not found.mirrored
    assert scale_of(found.transform) == pytest.approx(1 / factor)


@pytest.mark.parametrize("distance", [1e6, 5e9])
def test_a_part_far_from_the_origin_is_a_copy_only_of_its_own_kind(distance, rng):
    def far(shape, dtype=np.float64, distance=distance):
        posed = randomly_posed(shape, rng)
        return Surface(Geometry((posed.vertices + distance).astype(dtype), posed.faces))

    block, thicker = (trimesh.creation.box([40, 20, height]) for height in (10, 10.15))
    block, thicker = (Geometry(each.vertices, each.faces) for each in (block, thicker))
    auto = Tolerance.parse("auto")

    assert overlay(far(block), Surface(block), auto).hausdorff_distance < 1e-3
    assert not overlay(far(thicker), Surface(block), auto)
    assert overlay(far(block, np.float32, 5e4), Surface(block), auto)
