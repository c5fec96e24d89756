import numpy as np
import pytest

from pipeline.config import Settings
from pipeline.errors import UserError
from pipeline.tasks.task import Task
from pipeline.training.diagnosis import warnings


def plan_of(settings, shapes):
    """With the domain given, planning looks at no data."""
    return Task().plan(
        settings.model_copy(update={"domain": settings.domain or "cloud"}), None, np.arange(shapes)
    )


@pytest.mark.parametrize("recipe", ["prototypes", "deepcluster"])
@pytest.mark.parametrize("shapes", [2, 3, 7, 50, 250, 4000, 100_000])
def test_defaults_suit_any_size(shapes, recipe):
    plan = plan_of(Settings(recipe=recipe), shapes)

    assert all(2 <= k <= shapes for k in plan.cluster_counts)
    assert plan.steps * plan.batch >= shapes
    assert (500 if shapes >= 50 else 1) <= plan.epochs * plan.steps <= 10_000


@pytest.mark.parametrize(
    ("settings", "shapes", "landmarks"),
    [
        ({}, 31, 0),
        ({}, 600, 600),
        ({}, 100_000, 8192),
        ({"atlas": 0}, 600, 0),
        ({"recipe": "deepcluster"}, 600, 0),
        ({"recipe": "deepcluster", "atlas": 100}, 600, 100),
        ({"encoder": "diffusion", "domain": "surface"}, 600, 0),
    ],
)
def test_rigid_shapes_get_an_atlas(settings, shapes, landmarks):
    assert plan_of(Settings(**settings), shapes).atlas == landmarks


def test_the_learning_rate_warms_up_then_falls_to_nothing():
    plan = plan_of(Settings(), 1000)
    shares = [plan.learning_rate_at(step) / plan.learning_rate for step in range(plan.epochs * plan.steps)]

    assert 0 < shares[0] < 0.05
    assert 0 < shares[-1] < 0.01
    assert 0.95 < max(shares) <= 1


@pytest.mark.parametrize(
    ("settings", "shapes", "message"),
    [
        ({}, 1, "1 distinct shape"),
        ({}, 0, "split=none"),
        ({"clusters": 61}, 60, "clusters=61 is more than the 60"),
        ({"atlas": 5}, 60, "give 32 or more"),
        ({"atlas": 50, "encoder": "monet", "domain": "surface"}, 60, "needs domain=cloud"),
    ],
)
def test_impossible_plans_say_what_to_change(settings, shapes, message):
    with pytest.raises(UserError, match=message):
        plan_of(Settings(**settings), shapes)


@pytest.mark.parametrize("fault", [{"repaired": 70}, {"entropy": 0.2}, {"effective_rank": 1.1}])
def test_a_collapse_is_said_plainly(fault):
    plan, healthy = plan_of(Settings(), 600), {"repaired": 0, "entropy": 0.95, "effective_rank": 30}

    descriptors, groups = (
        np.random.default_rng(0).normal(size=(600, 16)),
        np.arange(600) % plan.cluster_counts[0],
    )

    assert warnings(healthy, descriptors, groups, plan) == []
    assert "collapsed" in warnings(healthy | fault, descriptors, groups, plan)[0]
    assert "collapsed" in warnings(healthy, np.ones_like(descriptors), groups, plan)[0]
    assert "collapsed" in warnings(healthy, descriptors, 0 * groups, plan)[0]
