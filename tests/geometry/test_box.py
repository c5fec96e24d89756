import numpy as np
import pytest
import trimesh

from pipeline.config import PrepareSettings
from pipeline.datasets.generated import FAMILIES, make_part, randomly_posed
from pipeline.formats.inspection import inspect_files
from pipeline.geometry.box import Box, rounded
from pipeline.geometry.types import Geometry

WEDGE = [(x, y, z) for x, y in ((0, 0), (40, 0), (0, 30)) for z in (0, 10)]
DRAWN = {
    "bar": (trimesh.creation.box((100, 20, 5)), [100, 20, 5]),
    "cube": (trimesh.creation.box((7, 7, 7)), [7, 7, 7]),
    "o-ring": (trimesh.creation.torus(20, 1.765, 96, 48), [43.53, 43.53, 3.53]),
    "washer": (trimesh.creation.annulus(5, 10, 2.2, sections=32), [20, 20, 2.2]),
    "long pipe": (trimesh.creation.annulus(21, 24, 3000, sections=64), [3000, 48, 48]),
    "hexagon": (trimesh.creation.cylinder(10 / 3**0.5, 5, sections=6), [11.55, 10, 5]),
    "wedge": (trimesh.convex.convex_hull(WEDGE), [40, 30, 10]),
    "foil": (trimesh.creation.box((500, 300, 0.01)), [500, 300, 0.01]),
}


@pytest.mark.parametrize("name", DRAWN)
def test_a_part_has_the_dimensions_of_its_drawing_in_any_pose(name):
    (mesh, dimensions), rng = DRAWN[name], np.random.default_rng(0)
    for _ in range(8):
        posed = randomly_posed(Geometry(np.array(mesh.vertices), np.array(mesh.faces)), rng)
        box = Box.of(posed)
        assert rounded(box.extents) == dimensions
        assert np.ptp(posed.vertices @ box.axes, axis=0) == pytest.approx(box.extents)
        assert np.linalg.det(box.axes) == pytest.approx(1)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_known_box_is_two_percent_smaller(family):
    rng = np.random.default_rng(0)
    part = make_part(family, rng)
    known = np.ptp(part.vertices, axis=0), trimesh.bounds.oriented_bounds(part.vertices)[1]
    assert Box.of(randomly_posed(part, rng)).extents.prod() < 1.02 * min(map(np.prod, known))


@pytest.mark.parametrize("count", [5, 40, 20_000])
def test_a_cloud_without_flat_sides_gets_a_tight_box_too(count):
    points = np.random.default_rng(count).normal(size=(count, 3)) * [3, 2, 1]
    assert Box.of(Geometry(points)).extents.prod() < 1.02 * trimesh.bounds.oriented_bounds(points)[1].prod()


@pytest.mark.parametrize(
    ("points", "dimensions"),
    [
        ([(0, 0, 0), (4, 0, 0), (4, 3, 0), (0, 3, 0)], [4, 3, 0]),
        ([(0, 0, 0), (1, 0, 0), (5, 0, 0)], [5, 0, 0]),
        ([(1, 2, 3)], [0, 0, 0]),
    ],
)
def test_a_plane_a_line_and_a_point_have_boxes(points, dimensions):
    shape = Geometry(np.array(points, float))
    for posed in (shape, randomly_posed(shape, np.random.default_rng(0))):
        assert rounded(Box.of(posed).extents) == dimensions


def test_a_vertex_that_no_face_uses_is_left_out():
    bar = DRAWN["bar"][0]
    assert rounded(Box.of(Geometry(np.vstack([bar.vertices, [1e9, 0, 0]]), bar.faces)).extents) == [
        100,
        20,
        5,
    ]


def test_four_digits_never_cost_a_whole_unit():
    assert rounded(np.array([12345.6, 123.456, 0.00123456])) == [12346, 123.5, 0.001235]


def test_inspect_gives_the_box_of_a_turned_bar(tmp_path):
    turn = trimesh.transformations.rotation_matrix(np.radians(30), [0, 0, 1])
    trimesh.creation.box((100, 20, 5), turn).export(tmp_path / "bar.stl")
    (report,) = inspect_files([str(tmp_path / "bar.stl")], PrepareSettings())
    assert report["box"] == [100, 20, 5]
    assert report["extents"] == pytest.approx([96.6, 67.32, 5], abs=0.01)
