import numpy as np
import pytest

from pipeline.config import PrepareSettings
from pipeline.geometry.cleaning import clean
from pipeline.geometry.sampling import sample
from pipeline.geometry.triangles import first_occurrences, welding
from pipeline.geometry.types import Geometry
from tests.files import CORNERS, TRIANGLES

SETTINGS = PrepareSettings()
BOX = clean(Geometry(CORNERS, np.array(TRIANGLES)))


def test_points_lie_on_the_surface_in_proportion_to_area_and_any_prefix_is_fair():
    drawn = sample(BOX, SETTINGS)
    points = drawn.points * drawn.size + drawn.centre
    on_side = np.isclose(points, 0, atol=1e-5) | np.isclose(points, [1, 2, 4], atol=1e-5)
    np.testing.assert_array_equal(on_side, np.abs(drawn.normals) == 1)
    shares = np.array([16, 8, 4]) / 28
    np.testing.assert_allclose(on_side.mean(axis=0), shares, atol=2 / 2048)
    np.testing.assert_allclose(on_side[:256].mean(axis=0), shares, atol=0.1)
    counts, _ = np.histogramdd(points[on_side[:, 0], 1:], bins=4)
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.12)  # Independent draws would vary by 25%.
    np.testing.assert_allclose(drawn.centre, [0.5, 1, 2], atol=0.01)
    assert np.linalg.norm(drawn.points, axis=1).max() == pytest.approx(1)
    assert drawn.area == pytest.approx(28)


def test_the_content_seeds_the_points():
    again = sample(clean(Geometry(CORNERS.astype("f4"), np.array(TRIANGLES, "u2"))), SETTINGS)
    np.testing.assert_array_equal(again.points, sample(BOX, SETTINGS).points)
    other = sample(Geometry(CORNERS * 2, BOX.faces), SETTINGS)
    assert other.hash != again.hash
    assert not np.allclose(other.points, again.points)


def test_a_format_with_a_unit_overrides_the_setting():
    inches, size = PrepareSettings(units="in"), sample(BOX, SETTINGS).size
    assert sample(BOX, inches).size == pytest.approx(25.4 * size)
    assert sample(BOX, inches).hash != sample(BOX, SETTINGS).hash
    assert sample(BOX, inches).area == pytest.approx(25.4**2 * 28)
    assert sample(Geometry(CORNERS, BOX.faces, unit_mm=1000), inches).size == pytest.approx(1000 * size)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (0.1, 5e6)])
def test_extreme_coordinates_keep_their_detail(scale, shift):
    drawn = sample(clean(Geometry(CORNERS * scale + shift, BOX.faces)), SETTINGS)
    np.testing.assert_allclose(np.ptp(drawn.points, axis=0) * drawn.size / scale, [1, 2, 4], rtol=1e-5)


@pytest.mark.parametrize("count", [700, 5000])
def test_a_cloud_gets_normals_and_repeats_points_only_if_it_has_too_few(count):
    sphere = np.random.default_rng(0).normal(size=(count, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    drawn = sample(clean(Geometry(sphere)), SETTINGS)
    assert len(np.unique(drawn.points, axis=0)) == min(count, 2048)
    radial = drawn.points * drawn.size + drawn.centre
    assert np.abs((radial * drawn.normals).sum(axis=1)).mean() > 0.995


def test_normals_have_unit_length_even_on_a_line_of_repeated_points():
    line = np.outer(np.arange(60) // 20, [1, 2, 3])
    given = np.where(np.arange(60)[:, None] % 2, [0, 0, 5], [np.nan, 0, 0])
    drawn = sample(clean(Geometry(line, normals=given)), SETTINGS)
    np.testing.assert_allclose(np.linalg.norm(drawn.normals, axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("count", [50, 40_000])
def test_first_occurrences_agree_with_unique(count):
    random = np.random.default_rng(count)
    distinct = random.integers(2**64, size=count, dtype=np.uint64)
    keys = random.choice(distinct, count)
    np.testing.assert_array_equal(first_occurrences(keys), np.sort(np.unique(keys, return_index=True)[1]))
    assert first_occurrences(distinct) is None


def test_minus_zero_is_the_same_place_as_zero():
    assert welding(np.array([[0.0, 1, 2], [3, 1, 2], [-0.0, 1, 2]])).tolist() == [0, 1, 0]
