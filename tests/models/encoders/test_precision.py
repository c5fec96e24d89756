import pytest
import torch

from pipeline.config import MethodSettings, PrepareSettings
from pipeline.geometry.operators import Shapes
from pipeline.models.model import Model
from pipeline.models.specs import ENCODERS
from tests.graph_files import shape_of, tree
from tests.tubes import PROFILES, solved, tube


@pytest.mark.parametrize(
    ("encoder", "domain"),
    [(spec.name, spec.domain) for spec in ENCODERS if not (spec.recipe or spec.reads_pictures)],
)
def test_every_encoder_trains_and_describes_in_bf16(encoder, domain):
    torch.manual_seed(0)
    model = Model(MethodSettings(encoder=encoder, domain=domain), PrepareSettings())
    geometries = (
        [shape_of(tree(12, seed)) for seed in range(2)] if domain == "graph" else map(tube, PROFILES[:2])
    )
    views = model.batch(Shapes.joined([solved(one, *model.operators) for one in geometries])).views(
        24, 0.5, 0.2
    )
    with torch.autocast("cpu", torch.bfloat16):
        with torch.no_grad():
            found = model.network(views)[0]
        loss = model.network.train()(views)[1][:, 0].sum()
    fresh = Model(model.settings, model.preprocessing)

    assert (found - fresh.network(views)[0]).norm() < 0.05 * found.norm()
    assert all(each.isfinite().all() for each in torch.autograd.grad(loss, list(model.network.parameters())))
