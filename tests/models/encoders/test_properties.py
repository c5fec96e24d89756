"""What every encoder of points in 3D must do. One that is added to `ENCODERS` inherits these."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from pipeline.config import MethodSettings, PrepareSettings
from pipeline.geometry.operators import Shapes
from pipeline.geometry.types import Geometry
from pipeline.models.model import Model
from pipeline.models.specs import ENCODERS
from tests.tubes import PROFILES, solved, tube

TURN = Rotation.random(rng=np.random.default_rng(0)).as_matrix()


def moved(geometry, matrix):
    return Geometry(geometry.vertices @ matrix + 3, geometry.faces)


CHANGES = {
    "nothing": tube,
    "rotation": lambda profile: moved(tube(profile), TURN),
    "mirror": lambda profile: moved(tube(profile), -TURN),
    "scale": lambda profile: moved(tube(profile), 250 * np.eye(3)),
    "re-meshing": lambda profile: tube(profile, rings=71, sections=22),
    "bending": lambda profile: tube(profile, bend=2.5),
}


@cache
def tubes(change, operators):
    return Shapes.joined([solved(CHANGES[change](profile), *operators) for profile in PROFILES])


@pytest.fixture(
    params=[
        (spec.name, spec.domain)
        for spec in ENCODERS
        if spec.domain != "graph" and not (spec.recipe or spec.reads_pictures)
    ],
    ids="-".join,
    scope="module",
)
def model(request):
    return untrained(*request.param, measured=False)


def untrained(encoder, domain, measured):
    """Returns a model with its initial weights, whose norms have seen the shapes."""
    model = Model(MethodSettings(encoder=encoder, domain=domain, measured=measured), PrepareSettings())
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1.0
    model.train().features(tubes("nothing", model.operators))
    return model.eval()


def pooled(model, shapes):
    return model.features(shapes)[0]


def drift(model, change):
    """How far the change moves a shape, as a share of the way to the nearest other shape."""
    before, after = (pooled(model, tubes(name, model.operators)) for name in ("nothing", change))
    nearest = torch.cdist(before, before).fill_diagonal_(torch.inf).amin(1)
    return ((after - before).norm(dim=1) / nearest).mean()


@pytest.mark.parametrize("change", ["rotation", "mirror", "scale", "re-meshing"])
def test_the_same_shape_keeps_its_features(model, change):
    assert drift(model, change) < 0.5


@pytest.mark.parametrize("encoder", ["pointnet", "monet", "diffusion"])
def test_a_cloud_encoder_reads_measured_channels_and_still_knows_a_turned_shape(encoder):
    """They vary with the sample, and only training teaches a network to overlook that."""
    model = untrained(encoder, "cloud", measured=True)
    shapes = tubes("nothing", model.operators)
    blank = replace(
        shapes, operators=[each | {"measured": 0 * each["measured"]} for each in shapes.operators]
    )
    assert drift(model, "rotation") < 0.75 and not torch.allclose(pooled(model, blank), pooled(model, shapes))


def test_bending_is_overlooked_on_surfaces_alone(model):
    found = drift(model, "bending")
    assert found < 0.5 if model.settings.domain == "surface" else found > 1


def test_the_rest_of_the_batch_changes_nothing(model):
    shapes = tubes("nothing", model.operators)
    torch.testing.assert_close(pooled(model, shapes[2:3]), pooled(model, shapes)[2:3], atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_the_order_of_the_points_changes_nothing(model):
    batch = model.batch(tubes("nothing", model.operators))
    order = torch.randperm(batch.point_count, generator=torch.Generator().manual_seed(0))

    def shuffled(tensor):
        for axis in range(1, tensor.ndim):
            tensor = tensor.index_select(axis, order) if tensor.shape[axis] == len(order) else tensor
        return tensor

    encoder = model.network.encoder
    torch.testing.assert_close(encoder(batch.map(shuffled)), encoder(batch), atol=2e-3, rtol=1e-3)


def test_the_side_that_a_face_or_normal_shows_changes_nothing(model):
    shapes = tubes("nothing", model.operators)
    flips = np.random.default_rng(0).choice(np.float32([-1, 1]), (shapes.points.shape[1], 1))
    operators = [dict(arrays) for arrays in shapes.operators]
    for arrays in operators:
        if "gradients" in arrays:  # The second tangent is the normal x the first.
            signs = np.c_[np.ones_like(flips), flips][: len(arrays["gradients"]), :, None]
            arrays["gradients"] = arrays["gradients"] * signs
    flipped = replace(shapes, normals=shapes.normals * flips, operators=operators)
    torch.testing.assert_close(pooled(model, flipped), pooled(model, shapes), atol=1e-3, rtol=1e-3)


def test_every_weight_learns_from_views(model):
    torch.manual_seed(0)
    network = Model(model.settings, model.preprocessing).train().network
    views = model.batch(tubes("nothing", model.operators)).views(24, 0.5, 0.25)
    (network(views)[1] * torch.randn(len(views), 128)).sum().backward()

    assert views.point_count == 24
    weights = {name: p.grad for name, p in network.encoder.named_parameters() if not name.endswith("bias")}
    assert [name for name, gradient in weights.items() if not 0 < gradient.abs().sum() < torch.inf] == []


def test_local_descriptors_name_their_points(model):
    shape = tubes("nothing", model.operators)[2:3]  # A club, whose ends differ.
    nodes, descriptors = model.local(shape)
    along = shape.points[0, nodes, 2]
    gaps = cdist(descriptors, descriptors) + np.diag(np.full(len(nodes), np.inf))

    assert descriptors.shape == (len(set(nodes)), 128)
    assert np.corrcoef(along, along[gaps.argmin(1)])[0, 1] > 0.9
    assert set(model.critical_points(shape)[0]) <= set(nodes)
