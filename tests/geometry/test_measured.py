import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from pipeline.config import PrepareSettings
from pipeline.geometry.measured import CHANNELS, POINTS, STEPS, measured_channels
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry


def cloud_of(mesh):
    drawn = sample(Geometry(np.array(mesh.vertices), np.array(mesh.faces)), PrepareSettings())
    return Geometry(drawn.points, normals=drawn.normals), drawn.size


def test_a_tubes_wall_bore_and_depth_are_measured():
    cloud, size = cloud_of(trimesh.creation.annulus(0.6, 0.8, 1.5, sections=64))
    channels, points = measured_channels(cloud) / STEPS, cloud.vertices[:POINTS] * size
    near, far = (size * (np.exp(1.5 * (channels[:, :2] - 1)) - 0.02)).T
    radius, is_middle = np.hypot(*points[:, :2].T), np.abs(points[:, 2]) < 0.6
    bore, outside = is_middle & (radius < 0.7), is_middle & (radius > 0.7)

    assert np.median(near[bore | outside]) == pytest.approx(0.2, abs=0.02)
    assert np.median(far[bore]) == pytest.approx(1.2, abs=0.06)
    assert channels[outside, 2].mean() > 0.95 and channels[bore, 2].mean() < 0.1
    depth = size * (channels[:, 3] / 3) ** 2
    assert np.median(depth[bore]) == pytest.approx(0.2, abs=0.03) and np.median(depth[outside]) < 0.01


def test_a_plane_does_not_bend_and_a_ball_does():
    plate, ball = trimesh.creation.box((2, 2, 1e-3)), trimesh.creation.icosphere(4)
    flat, round = (np.median(measured_channels(cloud_of(mesh)[0])[:, 10:13], 0) for mesh in (plate, ball))
    assert flat.tolist() == [0, 0, 0] and round.min() > 5


def test_neither_pose_nor_the_signs_of_normals_count():
    cloud, rng = cloud_of(trimesh.creation.annulus(0.3, 1, 0.7))[0], np.random.default_rng(0)
    turn, signs = (
        -Rotation.random(rng=rng).as_matrix().astype(np.float32),
        rng.choice(np.float32([-1, 1]), (2048, 1)),
    )
    moved = Geometry(cloud.vertices @ turn, normals=cloud.normals @ turn * signs)
    assert (np.abs(measured_channels(moved).astype(int) - measured_channels(cloud)) > 1).mean() < 0.002


def test_the_repeats_that_fill_up_a_small_cloud_change_nothing():
    cloud = cloud_of(trimesh.creation.annulus(0.3, 1, 0.7))[0]
    once, filled = (
        Geometry(cloud.vertices[rows], normals=cloud.normals[rows])
        for rows in (np.arange(300), np.arange(2048) % 300)
    )
    assert measured_channels(filled).shape == (POINTS, CHANNELS)
    np.testing.assert_array_equal(measured_channels(filled)[300:600], measured_channels(once))
