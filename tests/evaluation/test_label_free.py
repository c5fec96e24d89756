import operator

import numpy as np
import pytest

from pipeline.config import MethodSettings, PrepareSettings
from pipeline.evaluation.label_free import Probes, label_free_scores
from pipeline.geometry.operators import Shapes
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry
from pipeline.models.model import Model


def shapes_of(clouds):
    drawn = [sample(Geometry(cloud), PrepareSettings(samples=128)) for cloud in clouds]
    return Shapes(np.stack([one.points for one in drawn]), np.stack([one.normals for one in drawn]))


def test_the_halves_of_a_small_cloud_share_no_point():
    """Clouds of one distribution differ only by chance, so no half can find its other half."""
    shapes = shapes_of(np.random.default_rng(0).random((40, 64, 3)))
    model = Model(MethodSettings(pose="aligned", measured=False), PrepareSettings())
    assert (
        label_free_scores(model, Probes(shapes, model.settings), model.describe(shapes), operator.eq)[
            "copy_top1"
        ]
        < 0.3
    )


@pytest.mark.parametrize(
    ("pose", "kept"), [("aligned", [True] * 3), ("upright", [False, True, False]), ("any", [False] * 3)]
)
def test_a_copy_is_turned_as_far_as_the_pose_allows(pose, kept):
    model, seen = Model(MethodSettings(pose=pose, up="y", measured=False), PrepareSettings()), []
    shapes = shapes_of(np.random.default_rng(0).random((8, 128, 3)))
    descriptors, describe = model.describe(shapes), model.describe
    model.describe = lambda some: seen.append(some.points) or describe(some)
    label_free_scores(model, Probes(shapes, model.settings), descriptors, operator.eq)

    assert np.isclose(seen[-1], shapes.points[:, 64:], atol=1e-5).all((0, 1)).tolist() == kept
