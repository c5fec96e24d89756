from itertools import combinations

import numpy as np
import pytest

from benchmarks.planted import geometry_of
from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.registration import hulls
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from tests.geometry.registration.solids import box, o_ring


def measured(shapes, tolerance="1mm"):
    rng, limit = np.random.default_rng(0), Tolerance.parse(tolerance)
    return np.array(
        [hulls.measure_hull(Surface(randomly_posed(one, rng)), limit) for one in shapes], hulls.HULL
    )


def test_a_box_and_a_flat_square_have_their_known_measures():
    square = Geometry(
        np.array([[0, 0, 0], [8, 0, 0], [8, 8, 0], [0, 8, 0.0]]), np.array([[0, 1, 2], [0, 2, 3]])
    )
    solid, flat = measured([geometry_of(box(50, 30, 10)), square]).tolist()
    assert solid[:3] == pytest.approx((90 / 4, 4600, 15000), rel=1e-5)
    assert flat[:3] == pytest.approx((16 / 4, 128, 0), abs=1e-3)


def test_no_pair_within_the_tolerance_is_lost_and_most_others_are():
    sides = np.sort(np.random.default_rng(0).uniform(0.2, 12, (80, 3)))
    found = set(hulls.possible_pairs(measured([geometry_of(box(*own)) for own in sides]), scaled=False))
    within = {(a, b) for a, b in combinations(range(80), 2) if np.linalg.norm(sides[a] - sides[b]) / 2 <= 1}
    assert len(within) > 50 and within <= found
    assert len(found) < 80 * 79 / 4


def test_size_counts_only_if_it_is_not_free():
    shapes = measured([geometry_of(box(*sides)) for sides in ((50, 30, 10), (100, 60, 21), (50, 5, 5))])
    assert list(hulls.possible_pairs(shapes, scaled=False)) == []
    assert list(hulls.possible_pairs(shapes, scaled=True)) == [(0, 1)]


def test_thinning_a_large_mesh_loses_no_pair(monkeypatch):
    monkeypatch.setattr(hulls, "MOST_POINTS", 20_000)
    assert list(hulls.possible_pairs(measured([o_ring(1, 140), o_ring(1, 300)], "0.01mm"), False)) == [(0, 1)]
