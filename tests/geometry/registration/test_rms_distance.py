import numpy as np
import pytest

from benchmarks.planted import AWKWARD, geometry_of, longer, mirrored, subdivided, transformed
from pipeline.config import PrepareSettings
from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.registration.rms_distance import Cloud, register
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry


def cloud_of(shape):
    drawn = sample(shape, PrepareSettings())
    return Cloud(Geometry(drawn.points, normals=drawn.normals))


@pytest.mark.parametrize("name", AWKWARD)
def test_the_gap_grows_with_the_difference(name):
    rng, part = np.random.default_rng(0), geometry_of(AWKWARD[name](32))
    query = randomly_posed(mirrored(geometry_of(AWKWARD[name](48))), rng)
    same, near, far, unlike = (
        register(Surface(query), cloud_of(query), cloud_of(randomly_posed(longer(part, share), rng)))
        for share in (0, 0.03, 0.2, 2)
    )
    assert same.rms_distance < near.rms_distance < far.rms_distance
    assert unlike is None


@pytest.mark.parametrize("name", AWKWARD)
def test_invariants_ignore_pose_size_and_triangles(name):
    rng, part = np.random.default_rng(0), geometry_of(AWKWARD[name](32))
    copy = randomly_posed(transformed(subdivided(part, rng), np.diag([-7.0, 7, 7])), rng)
    invariants = Surface(part).invariants()
    np.testing.assert_allclose(Surface(copy).invariants(), invariants, atol=1e-9)
    assert np.linalg.norm(Surface(longer(part, 0.03)).invariants() - invariants) > 0.015
