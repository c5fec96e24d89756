from base64 import b64decode

import numpy as np
import pytest
import trimesh
from manifold3d import Manifold

from pipeline.explorer.differences import RAMPS, Part, compared
from pipeline.explorer.subdivision import subdivided
from pipeline.geometry.types import Geometry
from tests.explorer.vault import bracket, geometry, screw

LEVEL = np.eye(3)


def part(solid, seed=None):
    return Part(geometry(solid, seed), 1.0, np.zeros(3))


def coloured(scene):
    """The vertices that are plainly not grey, in the view's coordinates."""
    vertices = np.frombuffer(b64decode(scene["vertices"]), "<f4").reshape(-1, 3)
    colours = np.frombuffer(b64decode(scene["colours"]), "u1").reshape(-1, 3)
    return vertices[np.abs(colours - RAMPS[0, 0]).max(axis=1) > 40]


@pytest.mark.parametrize("seed", range(3))
def test_of_two_screws_only_the_extra_length_is_coloured(seed):
    found = compared(part(screw(20)), part(screw(28), seed), LEVEL, None)
    assert found["largest"] == pytest.approx(8, abs=0.05) and not found["sameSize"]
    # The view spans the longer screw, from -1 to 1 or nearly, with the heads at the bottom.
    assert all(coloured(scene)[:, 2].min() > 0.4 for scene in found["scenes"])
    assert [scene["extents"][0] for scene in found["scenes"]] == pytest.approx([24, 32], abs=0.01)


def test_a_hole_shows_in_the_middle_of_a_face_that_has_no_vertex_there():
    drilled = bracket() - Manifold.cylinder(9, 2, 2, 32).translate((30, 8, -1))
    found = compared(part(bracket()), part(drilled, 0), LEVEL, None)
    assert found["largest"] == pytest.approx(2, abs=0.1) and found["share"] < 0.03
    plain, hole = map(coloured, found["scenes"])
    assert np.ptp(plain[:, :2], axis=0).max() < 0.2
    assert plain.mean(0)[:2] == pytest.approx(hole.mean(0)[:2], abs=0.02)


def test_two_diameters_are_shown_on_one_axis():
    small, large = (Manifold.cylinder(20, radius, radius, 64) for radius in (30, 33))
    assert compared(part(small), part(large, 0), LEVEL, None)["largest"] == pytest.approx(3, abs=0.3)


def test_long_screws_meet_at_their_heads_though_those_are_a_small_share():
    assert compared(part(screw(150)), part(screw(160), 0), LEVEL, None)["largest"] == pytest.approx(
        10, abs=0.1
    )


def test_other_facets_are_no_difference():
    found = compared(part(screw(20, 48)), part(screw(20, 20), 0), LEVEL, None)
    assert found["coincide"] and [len(coloured(scene)) for scene in found["scenes"]] == [0, 0]


def test_a_mirror_image_is_not_mirrored_back():
    found = compared(part(bracket()), part(bracket().mirror((1, 0, 0)), 0), LEVEL, None)
    assert found["mirrored"] and not found["coincide"] and found["largest"] > 4


def test_another_size_coincides_only_once_it_is_scaled():
    small, large = part(bracket()), part(bracket().scale((2, 2, 2)), 0)
    fitted, true_size = (compared(small, large, LEVEL, same_size) for same_size in (None, False))
    assert fitted["coincide"] and fitted["scale"] == pytest.approx(0.5) and fitted["largest"] < 1e-3
    assert not true_size["coincide"] and true_size["scale"] == pytest.approx(1) and true_size["largest"] > 20


def test_a_cloud_is_compared_with_a_mesh():
    mesh = part(screw(28)).geometry
    points = trimesh.sample.sample_surface(trimesh.Trimesh(mesh.vertices, mesh.faces), 4000, seed=0)[0]
    found = compared(part(screw(20)), Part(Geometry(points), 1.0, np.zeros(3)), LEVEL, None)
    assert found["largest"] == pytest.approx(8, abs=0.5)


def test_subdivision_keeps_the_surface_closed_and_within_its_budget():
    coarse = part(screw(20)).geometry
    fine, values = subdivided(coarse, lambda points: np.abs(points[:, 2] - 9), 5000)
    before, after = (trimesh.Trimesh(own.vertices, own.faces, process=False) for own in (coarse, fine))
    assert after.is_watertight and after.volume == pytest.approx(before.volume)
    assert 2500 <= len(fine.faces) - len(coarse.faces) <= 5000
    assert values == pytest.approx(np.abs(fine.vertices[:, 2] - 9))
