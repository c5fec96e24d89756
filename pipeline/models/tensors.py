"""A trained encoder as a plain torch module, to fine-tune or to build on."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.errors import UserError
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.encoder import Encoder
from pipeline.models.settings import Resolved


class CloudEncoder(nn.Module):
    """Maps clouds of any position, size and pose to their pooled features, (shapes, `width`).

    Gradients reach the weights, the points and the normals. Each cloud's canonical frame is held fixed.
    """

    def __init__(self, encoder: Encoder, settings: Resolved) -> None:
        super().__init__()
        if encoder.reads is not Clouds:
            raise UserError(
                f"encoder={settings.encoder} with domain={settings.domain} reads more than a cloud. "
                "A module on tensors needs pointnet, monet with domain=cloud, or your own encoder."
            )
        self.encoder, self.settings, self.width = encoder, settings, encoder.width

    def forward(self, clouds: Tensor) -> Tensor:
        """Returns the pooled features of `clouds`, (shapes, points, 6): each point, and then its normal."""
        return self.encoder(self._batch(clouds))

    def local(self, clouds: Tensor) -> Tensor:
        """Returns the local descriptors, (shapes, points, 128). MoNet gives them for fewer points."""
        return self.encoder.local(self._batch(clouds))

    def _batch(self, clouds: Tensor) -> Clouds:
        if clouds.ndim != 3 or clouds.shape[2] != 6:
            raise UserError(
                f"Clouds must be (shapes, points, 6), not {tuple(clouds.shape)}. "
                "The model's `clouds` method makes them from files, meshes or bare points."
            )
        points = clouds[..., :3] - clouds[..., :3].mean(1, keepdim=True)
        points = points / points.norm(dim=2).amax(1).clamp(min=torch.finfo(points.dtype).tiny)[:, None, None]
        return Clouds.posed(points, F.normalize(clouds[..., 3:], dim=2), self.settings).first_points(
            self.settings.points
        )
