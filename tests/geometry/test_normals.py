import numpy as np
import pytest
import trimesh
from manifold3d import CrossSection, Manifold
from scipy.spatial.transform import Rotation

from pipeline.config import PrepareSettings
from pipeline.geometry.normals import estimate_normals, plane_normals
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry

TURN = Rotation.random(rng=0).as_matrix()


def ring(inner, outer, height):
    return Manifold.cylinder(height, outer, -1, 96) - Manifold.cylinder(height, inner, -1, 96)


def star():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    return CrossSection([((1 + 0.15 * np.sin(8 * angles)) * [np.cos(angles), np.sin(angles)]).T])


SOLIDS = {
    "washer": lambda: ring(5, 10, 1),
    "shim": lambda: ring(5, 10, 0.1),
    "tube": lambda: ring(9.5, 10, 60),
    "long angle": lambda: Manifold.cube([30, 30, 1000]) - Manifold.cube([30, 30, 1000]).translate([2, 2, 0]),
    "splined rod": lambda: Manifold.extrude(star(), 30),
    "o-ring": lambda: Manifold.revolve(CrossSection.circle(1, 64).translate([15, 0]), 256),
}


def drawn(solid, count):
    mesh = solid.to_mesh()
    mesh = trimesh.Trimesh(mesh.vert_properties[:, :3] @ TURN, mesh.tri_verts)
    points, faces = mesh.sample(count, return_index=True, seed=0)
    return np.array(points, np.float32).astype(float), mesh.face_normals[faces]


def wrong_share(estimated, true):
    return np.mean(np.abs((estimated * true).sum(axis=1)) < np.cos(np.radians(20)))


@pytest.mark.parametrize("count", [2048, 8192])
@pytest.mark.parametrize("name", SOLIDS)
def test_thin_walls_and_edges_get_their_true_normals(name, count):
    points, true = drawn(SOLIDS[name](), count)
    allowed = 0.03 if "rod" in name else 0.015  # The ends of the tube are too small to be found.
    assert wrong_share(estimate_normals(points, 2048), true[:2048]) < allowed


@pytest.mark.parametrize("hand", [1, -1])
def test_a_thread_finer_than_the_spacing_of_the_points_gets_the_normals_of_its_flanks(hand):
    angle, height = np.random.default_rng(0).random((2, 2048)) * [[2 * np.pi], [5]]
    rise, depth = hand * 0.2 / (2 * np.pi), 0.05
    radius, slope = 1 + depth * np.cos(angle - height / rise), depth * np.sin(angle - height / rise)
    outwards, around = np.exp(1j * angle), 1j * np.exp(1j * angle)
    points = np.c_[(radius * outwards).real, (radius * outwards).imag, height]
    across = outwards + around * slope / radius
    true = np.c_[across.real, across.imag, -slope / rise]
    true /= np.linalg.norm(true, axis=1, keepdims=True)
    assert wrong_share(estimate_normals(points @ TURN, 2048), true @ TURN) < 0.1


@pytest.mark.parametrize("spoil", ["noise", "rounding", "turned rounding"])
def test_a_rough_cloud_keeps_its_edges_better_than_by_plane_fits(spoil):
    points, true = drawn(Manifold.cube([2, 1, 0.5]) + Manifold.cylinder(1, 0.3, -1, 64), 2048)
    points = {
        "noise": points + np.random.default_rng(0).normal(0, 0.004, points.shape),
        "rounding": points.round(2),
        "turned rounding": (points @ TURN.T).round(2) @ TURN,
    }[spoil]
    plain = wrong_share(plane_normals(points, points, 10), true)
    assert wrong_share(estimate_normals(points, 2048), true) < plain / 2


def awkward_clouds():
    random = np.random.default_rng(0)
    steps = np.linspace(0, 1, 500)
    yield from (random.normal(size=(count, 3)) for count in (4, 31, 32, 33, 40, 3000))
    yield np.outer(random.random(500), [1, 2, 3])
    yield random.random((500, 3)) * [1, 1, 0]
    yield np.c_[np.cos(40 * steps), np.sin(40 * steps), steps]
    yield np.c_[np.cos(angles := 7 * random.random(500)), np.sin(angles), 0 * angles]
    yield np.repeat(random.random((200, 3)), 30, axis=0)
    yield np.vstack([np.zeros((100_000, 3)), np.eye(3)])
    yield np.vstack([random.random((3000, 3)), [1e9, 0, 0]])
    yield np.indices((30, 30, 2)).reshape(3, -1).T.astype(float)
    yield from (scale * drawn(ring(5, 10, 1), 500)[0] for scale in (1e-30, 1e30))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cloud", list(awkward_clouds()))
def test_any_cloud_gets_unit_normals(cloud):
    normals = sample(Geometry(cloud), PrepareSettings()).normals
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=1e-5)


def test_a_large_bare_cloud_is_sampled_evenly_and_any_prefix_is_fair():
    cloud = np.random.default_rng(0).random((40_000, 3)) * [1, 1, 0]
    points = sample(Geometry(cloud), PrepareSettings()).points
    counts, _ = np.histogramdd(points[:, :2], bins=4)
    np.testing.assert_allclose(counts, 128, rtol=0.12)  # Independent draws would vary by 20%.
    np.testing.assert_allclose(points[:256].mean(axis=0), 0, atol=0.1)
