import io
from base64 import b64decode
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage

from pipeline.config import PrepareSettings
from pipeline.datasets.generated import make_part, randomly_posed
from pipeline.explorer.matches import matched_scenes
from pipeline.explorer.pictures import picture
from pipeline.explorer.posing import pose_of
from pipeline.explorer.scenes import MAX_FACES, Stage
from pipeline.geometry.modality import GRAPHS
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry
from tests.graph_files import ring, shape_of

LEVEL = np.eye(3, dtype=np.float32)


def pixels(shape):
    return np.array(Image.open(io.BytesIO(picture(shape, LEVEL, 96))).convert("RGBA")).astype(int)


def shown_extents(shape, **settings):
    pose = pose_of(shape, sample(shape, PrepareSettings()).points, {"pose": "any", "up": "z"} | settings)
    assert np.linalg.det(pose) == pytest.approx(1, abs=1e-5)
    return np.ptp(shape.vertices @ pose, axis=0)


def geometry(mesh):
    return Geometry(np.array(mesh.vertices), np.array(mesh.faces))


def test_a_hole_shows_through_a_mesh_and_a_cloud():
    ring = geometry(trimesh.creation.annulus(0.6, 1, 0.05))
    drawn = sample(ring, PrepareSettings())
    for shape in (ring, Geometry(drawn.points, normals=drawn.normals)):
        opacity = pixels(shape)[..., 3]
        assert opacity[48, 48] == opacity[0, 0] == 0
        assert opacity[46:50, 10:18].mean() > 200


def test_winding_and_stray_vertices_do_not_change_a_picture():
    part = make_part("gear", np.random.default_rng(0))
    untidy = Geometry(np.vstack([part.vertices, [1e9, 0, 0]]), part.faces[:, ::-1])
    assert np.abs(pixels(part) - pixels(untidy)).mean() < 0.5


@pytest.mark.parametrize("family", ["plate", "bracket", "housing", "shaft", "nut"])
def test_a_turned_part_is_laid_flat_and_keeps_its_dimensions(family):
    rng = np.random.default_rng(0)
    part = make_part(family, rng)
    longest_first = np.sort(np.ptp(part.vertices, axis=0))[::-1]
    assert shown_extents(randomly_posed(part, rng)) == pytest.approx(longest_first, rel=0.01)


def test_a_shape_drawn_along_the_axes_stands_as_drawn():
    tower = geometry(trimesh.creation.box((1, 5, 2)))
    assert shown_extents(tower) == pytest.approx([1, 5, 2])
    assert shown_extents(tower, up="y")[2] == pytest.approx(5)


def test_a_bar_turned_about_one_axis_is_shown_square_and_with_its_own_dimensions():
    turn = trimesh.transformations.rotation_matrix(np.radians(30), [0, 0, 1])
    bar = geometry(trimesh.creation.box((100, 5, 20), turn))
    assert shown_extents(bar) == pytest.approx([100, 5, 20], rel=1e-4)
    assert shown_extents(bar, pose="aligned")[0] == pytest.approx(89.1, abs=0.01)
    assert Stage.of(bar, LEVEL).scene(bar, millimetres=10)["extents"] == [1000, 200, 50]


def test_a_scene_outlines_creases_only_and_coarsens_a_huge_mesh():
    def count(mesh, part, bytes_each):
        shape = geometry(mesh)
        return len(Stage.of(shape, LEVEL).scene(shape, 1)[part]) * 3 // 4 // bytes_each

    assert count(trimesh.creation.box(), "edges", 8) == 2 * 12
    ball = trimesh.creation.uv_sphere(count=(200, 400))
    assert count(trimesh.creation.icosphere(), "edges", 8) == 0
    assert len(ball.faces) > MAX_FACES
    assert 10_000 < count(ball, "faces", 12) < 0.8 * len(ball.faces)


def test_the_second_of_a_matched_pair_faces_as_the_first_does():
    rng = np.random.default_rng(0)
    part = make_part("bracket", rng)
    count = len(part.vertices)
    found = SimpleNamespace(
        shapes=(part, randomly_posed(part, rng)),
        vertices=np.arange(count),
        confidence=np.ones(count),
        sure_share=1.0,
        colours=lambda: np.zeros((2, count, 3)),
    )
    a, b = (b64decode(scene["vertices"]) for scene in matched_scenes(found, LEVEL, [1, 1])["scenes"])
    np.testing.assert_allclose(np.frombuffer(a, "<f4"), np.frombuffer(b, "<f4"), atol=1e-5)


def test_a_graph_is_drawn_from_its_edges():
    nodes = shape_of(ring(3))
    nodes.vertices[:] = [[-1, 0, -1], [1, 0, -1], [0, 0, 1]]
    path = replace(shape_of([(0, 1), (1, 2)]), vertices=nodes.vertices)
    closed, opened = (
        ndimage.label(pixels(GRAPHS.drawing(each, None))[..., 3] == 0)[1] for each in (nodes, path)
    )

    assert (closed, opened) == (2, 1)  # Only the triangle encloses some of the background.
