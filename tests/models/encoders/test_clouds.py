import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from pipeline.config import Settings
from pipeline.datasets.generated import FAMILIES, make_part
from pipeline.geometry.frames import frames
from pipeline.geometry.operators import Shapes
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry
from pipeline.models.encoders.clouds import Clouds


def cloud_of(geometry):
    drawn = sample(Geometry(np.array(geometry.vertices), np.array(geometry.faces)), Settings())
    return drawn.points, drawn.normals


def inputs(points, normals, pose, up="z"):
    return Clouds.of(Shapes(points[None], normals[None]), Settings(pose=pose, up=up)).channels()[0]


def turns(count, seed=0):
    return Rotation.random(count, rng=np.random.default_rng(seed)).as_matrix().astype(np.float32)


def test_the_frame_of_a_box_follows_its_faces_longest_first():
    points, normals = cloud_of(trimesh.creation.box([2, 5, 1]))
    rotations = turns(8)
    found = rotations @ frames(points @ rotations, normals @ rotations)

    np.testing.assert_allclose(np.abs(found), np.tile(np.eye(3)[:, [1, 0, 2]], (8, 1, 1)), atol=0.01)
    np.testing.assert_allclose(np.linalg.det(found), 1, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_turning_or_mirroring_a_cloud_changes_no_channel(family):
    points, normals = cloud_of(make_part(family, np.random.default_rng(1)))
    expected = inputs(points, normals, "any")
    for turn in turns(2) * np.float32([1, -1])[:, None, None]:
        torch.testing.assert_close(inputs(points @ turn, -normals @ turn, "any"), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    "mesh",
    [
        trimesh.creation.box([1, 1, 1]),
        trimesh.creation.cylinder(1, 3),
        trimesh.creation.cylinder(1, 0.3, sections=3),
        trimesh.creation.cylinder(1, 0.5, sections=6),
        trimesh.creation.icosphere(),
    ],
    ids=["cube", "cylinder", "three-sided", "six-sided", "ball"],
)
def test_round_and_equal_axes_survive_resampling(mesh):
    """Their frames depend on which points were drawn, but what the encoder sees of a point must not."""
    points, normals = cloud_of(mesh)
    probes = slice(0, 100)
    expected = inputs(points, normals, "any")[probes]
    for turn in turns(4):
        others = cloud_of(Geometry(np.array(mesh.vertices) @ turn, np.array(mesh.faces)))
        resampled = (
            np.concatenate([mine[probes] @ turn, other]) for mine, other in zip((points, normals), others)
        )
        assert (inputs(*resampled, "any")[probes] - expected).abs().mean() < 0.04


@pytest.mark.parametrize("up", "xyz")
def test_upright_overlooks_only_turns_about_the_up_axis(up):
    points, normals = cloud_of(make_part("bracket", np.random.default_rng(0)))
    axis = np.eye(3)["xyz".index(up)]
    expected = inputs(points, normals, "upright", up)

    def change(rotation_vector):
        turn = Rotation.from_rotvec(rotation_vector).as_matrix().astype(np.float32)
        return (inputs(points @ turn, normals @ turn, "upright", up) - expected).abs().max()

    assert change(1.1 * axis) < 2e-3
    assert change(np.pi * np.roll(axis, 1)) > 0.2


def test_aligned_shapes_are_left_as_they_are():
    points, normals = cloud_of(make_part("lever", np.random.default_rng(0)))
    np.testing.assert_array_equal(inputs(points, normals, "aligned"), points)
