import numpy as np
import pytest
import trimesh

from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.operators import CLOUD_SPECTRUM, GEODESICS, SPECTRUM
from pipeline.geometry.operators.meshing import evened, main_piece
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry
from tests.tubes import solved, tube


def geometry_of(mesh):
    return Geometry(np.array(mesh.vertices), np.array(mesh.faces))


def unwelded(mesh):
    return Geometry(mesh.triangles.reshape(-1, 3), np.arange(3 * len(mesh.faces)).reshape(-1, 3))


BOX = trimesh.creation.box([1, 2, 3])


@pytest.mark.parametrize(("operator", "subdivisions"), [(SPECTRUM, 2), (SPECTRUM, 5), (CLOUD_SPECTRUM, 3)])
def test_a_sphere_has_its_known_eigenvalues(operator, subdivisions):
    (arrays,) = solved(unwelded(trimesh.creation.icosphere(subdivisions, 7)), operator).operators
    degrees = np.sqrt(np.arange(16)).astype(int)

    np.testing.assert_allclose(
        arrays["values"][:16], 4 * np.pi * degrees * (degrees + 1), rtol=0.12, atol=1e-3
    )
    np.testing.assert_allclose(np.square(arrays["vectors"][:, :16], dtype=float).mean(0), 1, atol=0.2)
    # A gradient's mean square is its eigenvalue, and they are stored in units of that.
    slopes = np.square(arrays["gradients"][..., 1:16], dtype=float).sum(1).mean(0)
    np.testing.assert_allclose(slopes, 1, atol=0.25)


def test_geodesics_on_a_sphere_are_great_circles():
    shape = solved(geometry_of(trimesh.creation.icosphere(3)), GEODESICS)
    (arrays,) = shape.operators
    points, radius = shape.points[0, arrays["nodes"]], 1 / np.sqrt(4 * np.pi)

    assert np.abs(arrays["distances"] - radius * np.arccos((points @ points.T).clip(-1, 1))).mean() < 0.015


def test_angles_count_from_the_way_to_the_nearer_end():
    shape = solved(tube((0.3, 0.3)), GEODESICS)
    (arrays,) = shape.operators
    along, cosines = shape.points[0, arrays["nodes"], 2], arrays["cosines"]
    outwards = (along - along[:, None]) * np.sign(along)[:, None]
    on_the_shaft = ((np.abs(along) > 0.3) & (np.abs(along) < 0.9))[:, None]

    assert cosines[on_the_shaft & (outwards > 0.3)].mean() > 0.8
    assert cosines[on_the_shaft & (outwards < -0.3)].mean() < -0.8


def test_a_coarse_mesh_is_split_without_moving_or_tearing():
    mesh = evened(main_piece(unwelded(BOX)), 1000)
    whole = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)

    assert whole.is_watertight and whole.is_winding_consistent
    assert whole.volume == pytest.approx(6)
    assert whole.edges_unique_length.max() <= 2.5 * np.sqrt(22 / 1000)


def test_a_speck_is_dropped_and_a_second_body_makes_a_soup():
    speck, body = (BOX.copy().apply_scale(scale).apply_translation([9, 0, 0]) for scale in (0.1, 0.8))
    kept = main_piece(geometry_of(BOX + speck))

    assert face_areas(kept.vertices, kept.faces).sum() == pytest.approx(22)
    assert main_piece(geometry_of(BOX + body)) is None


AWKWARD = {
    "open": Geometry(np.array(BOX.vertices), np.array(BOX.faces)[:7]),
    "one triangle": Geometry(np.eye(3), np.array([[0, 1, 2]])),
    "non-manifold": Geometry(
        np.r_[np.eye(3), [[0, 0, 0], [1, 1, 1]]], np.array([[0, 1, k] for k in (2, 3, 4)])
    ),
    "many pieces": geometry_of(sum(BOX.copy().apply_translation([5 * k, 0, 0]) for k in range(6))),
    "flat cloud": Geometry(np.random.default_rng(0).random((500, 3)) * [1, 1, 0]),
    "few points": Geometry(np.random.default_rng(0).random((6, 3))),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_shapes_are_solved(name):
    spectrum, geodesics = (solved(AWKWARD[name], operator).operators[0] for operator in (SPECTRUM, GEODESICS))

    assert spectrum["gradients"].shape == (512, 2, 48)
    assert spectrum["values"][0] < 1e-2 < spectrum["values"][-1]
    assert geodesics["distances"].shape == (128, 128) and geodesics["distances"].max() > 0.3


@pytest.mark.parametrize("operator", [SPECTRUM, GEODESICS])
def test_a_sliver_is_refused_with_its_cause(operator):
    with pytest.raises(UnreadableShape, match="slivers"):
        solved(Geometry(np.array([[0, 0, 0], [1, 0, 0], [0.5, 1e-7, 0]]), np.array([[0, 1, 2]])), operator)


def test_a_finely_tessellated_cylinder_has_the_spectrum_of_a_coarse_one():
    coarse, fine = (
        solved(geometry_of(trimesh.creation.cylinder(1, 10, sections=sections)), SPECTRUM).operators[0][
            "values"
        ]
        for sections in (48, 1000)
    )
    np.testing.assert_allclose(fine[1:30], coarse[1:30], rtol=0.12)
