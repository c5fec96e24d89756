"""A trained encoder as a plain torch module, to fine-tune or to build on."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.errors import UserError
from pipeline.geometry.measured import measured_channels
from pipeline.geometry.types import Geometry
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.encoder import Encoder
from pipeline.models.settings import Resolved


class CloudEncoder(nn.Module):
    """Maps clouds of any position, size and pose to their pooled features, (shapes, `width`).

    Gradients reach the weights, the points and the normals.
    Each cloud's canonical frame and its measured channels are held fixed.
    """

    def __init__(self, encoder: Encoder, settings: Resolved) -> None:
        super().__init__()
        if encoder.reads is not Clouds or settings.spec.reads_pictures:
            raise UserError(
                f"encoder={settings.encoder} with domain={settings.domain} reads more than a cloud. "
                "A module on tensors needs pointnet, monet with domain=cloud, or your own encoder."
            )
        self.encoder, self.settings, self.width = encoder, settings, encoder.width

    def forward(self, clouds: Tensor) -> Tensor:
        """Returns the pooled features of `clouds`, (shapes, points, 6): each point, and then its normal."""
        return self.encoder(self._batch(clouds))

    def local(self, clouds: Tensor) -> Tensor:
        """Returns the local descriptors, (shapes, points, 128). They may be for fewer points."""
        return self.encoder.local(self._batch(clouds))

    def _batch(self, clouds: Tensor) -> Clouds:
        if clouds.ndim != 3 or clouds.shape[2] != 6:
            raise UserError(
                f"Clouds must be (shapes, points, 6), not {tuple(clouds.shape)}. "
                "The model's `clouds` method makes them from files, meshes or bare points."
            )
        points = clouds[..., :3] - clouds[..., :3].mean(1, keepdim=True)
        points = points / points.norm(dim=2).amax(1).clamp(min=torch.finfo(points.dtype).tiny)[:, None, None]
        normals = F.normalize(clouds[..., 3:], dim=2)
        batch = Clouds.posed(points, normals, self.settings)
        if self.settings.measured:
            samples = zip(points.float().numpy(force=True), normals.float().numpy(force=True))
            stored = [measured_channels(Geometry(own, normals=facing)) for own, facing in samples]
            batch = batch.with_measured(torch.from_numpy(np.stack(stored)))
        return batch.first_points(self.settings.points)
