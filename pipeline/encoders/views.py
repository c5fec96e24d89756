"""Random views of shapes: the changes that a descriptor is taught to overlook."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.config import Pose
from pipeline.encoders.batch import Batch

JITTER = 0.01
# Without noise, a shape's exact spread and skew would give away which shape a crop was cut from.
SKEW_NOISE = 0.075
PROBES = 64


def random_views(shapes: Batch, points: int, crop: float, stretch: float, pose: Pose) -> Batch:
    """Of each shape, the part nearest a random point: stretched, scaled and jittered."""
    chosen = _crop(shapes.points, points, crop)[:, :, None].expand(-1, -1, 3)
    factors = 1 + stretch * (2 * torch.rand_like(shapes.spread) - 1)
    view = shapes.points.gather(1, chosen) * factors[:, None]
    if pose == "aligned":  # In a frame, channels are distances from the whole shape's planes of symmetry.
        view -= view.mean(1, keepdim=True)
    view /= view.norm(dim=2).amax(1).clamp(min=1e-6)[:, None, None]
    return Batch(
        view + JITTER * torch.randn_like(view),
        F.normalize(shapes.normals.gather(1, chosen) / factors[:, None], dim=2),
        shapes.spread + factors.log(),
        shapes.skew + SKEW_NOISE * torch.randn_like(shapes.skew),
    )


def _crop(clouds: Tensor, count: int, least_share: float) -> Tensor:
    """(shapes, count) points, drawn from a ball that holds between `least_share` and all of each cloud."""
    shapes, size, device = len(clouds), clouds.shape[1], clouds.device
    centres = clouds[torch.arange(shapes, device=device), torch.randint(size, (shapes,), device=device)]
    offsets = clouds - centres[:, None]
    distances = offsets.square_() @ offsets.new_ones(3)
    # The radius is read off a few points, because sorting them all would cost a tenth of the step.
    radii = F.pad(distances[:, :PROBES].sort(1).values, (0, 1), value=torch.inf)
    shares = least_share + (1 - least_share) * torch.rand(shapes, 1, device=device)
    radius = radii.gather(1, (shares * radii.shape[1]).long().clamp(max=radii.shape[1] - 1))
    inside = (distances <= radius).cumsum(1)
    places = (torch.arange(count, device=device) + torch.rand(shapes, count, device=device)) / count
    return torch.searchsorted(inside, (places * inside[:, -1:]).long() + 1).clamp(max=size - 1)
