import numpy as np
import torch
import trimesh

from pipeline.config import Settings
from pipeline.geometry.operators import SPECTRUM
from pipeline.geometry.types import Geometry
from pipeline.models.encoders.diffusion import RIDGE, Basis
from pipeline.models.encoders.spectra import Spectra
from tests.tubes import solved


def test_height_on_a_sphere_fades_as_the_heat_equation_says():
    ball = trimesh.creation.icosphere(3)
    shape = solved(Geometry(np.array(ball.vertices), np.array(ball.faces)), SPECTRUM)
    height, time = torch.tensor(shape.points[:, :512, 2:]), torch.tensor([0.03])
    diffused, gradients = Basis(Spectra.of(shape, Settings())).diffused(height, time)

    fading = torch.exp(-8 * torch.pi * time) / (1 + RIDGE)
    slope = (4 * torch.pi * (1 - height.square())).clamp(min=0).sqrt()
    torch.testing.assert_close(diffused, fading * height, atol=0.03, rtol=0)
    torch.testing.assert_close(gradients.norm(dim=2), fading * slope * time.sqrt(), atol=0.04, rtol=0)
