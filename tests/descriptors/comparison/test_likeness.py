import numpy as np
import pytest

from benchmarks.planted import AWKWARD, geometry_of, longer, mirrored, subdivided, transformed
from pipeline.config import PrepareSettings
from pipeline.descriptors.comparison.likeness import gap
from pipeline.descriptors.comparison.surface import Surface
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.parts import randomly_posed
from pipeline.shapes.sampling import sample


def stored(shape, rng):
    drawn = sample(randomly_posed(shape, rng), PrepareSettings())
    return Surface(Geometry(drawn.points, normals=drawn.normals))


@pytest.mark.parametrize("name", AWKWARD)
def test_the_gap_grows_with_the_difference(name):
    rng, part = np.random.default_rng(0), geometry_of(AWKWARD[name](32))
    query = Surface(randomly_posed(mirrored(geometry_of(AWKWARD[name](48))), rng))
    gaps = [gap(query, stored(longer(part, share), rng)) for share in (0, 0.03, 0.2, 2)]
    assert gaps[0] < gaps[1] < gaps[2] < gaps[3] == np.inf


@pytest.mark.parametrize("name", AWKWARD)
def test_invariants_ignore_pose_size_and_triangles(name):
    rng, part = np.random.default_rng(0), geometry_of(AWKWARD[name](32))
    copy = randomly_posed(transformed(subdivided(part, rng), np.diag([-7.0, 7, 7])), rng)
    invariants = Surface(part).invariants()
    np.testing.assert_allclose(Surface(copy).invariants(), invariants, atol=1e-9)
    assert np.linalg.norm(Surface(longer(part, 0.03)).invariants() - invariants) > 0.015
