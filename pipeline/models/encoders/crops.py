"""Random crops of shapes, as indices of their points."""

import torch
import torch.nn.functional as F
from torch import Tensor

PROBES = 64


def random_points(table: Tensor) -> Tensor:
    """Returns one random row, (shapes, width), of each shape's table, (shapes, points, width)."""
    shapes, device = len(table), table.device
    return table[torch.arange(shapes, device=device), torch.randint(table.shape[1], (shapes,), device=device)]


def crop_in_space(coordinates: Tensor, count: int, least_share: float) -> Tensor:
    """Crops a ball about a random point, by Euclidean distance in `coordinates`, (shapes, points, width)."""
    offsets = coordinates - random_points(coordinates)[:, None]
    return crop_about(offsets.square_() @ offsets.new_ones(coordinates.shape[2]), count, least_share)


def crop_about(distances: Tensor, count: int, least_share: float) -> Tensor:
    """Draws indices, (shapes, count), from a ball that holds at least `least_share` of each shape.

    `distances`, (shapes, points), are measured from the ball's centre.
    """
    (shapes, size), device = distances.shape, distances.device
    # The radius is read off a few points, because sorting them all would cost a tenth of the step.
    radii = F.pad(distances[:, :PROBES].sort(1).values, (0, 1), value=torch.inf)
    shares = least_share + (1 - least_share) * torch.rand(shapes, 1, device=device)
    radius = radii.gather(1, (shares * radii.shape[1]).long().clamp(max=radii.shape[1] - 1))
    inside = (distances <= radius).cumsum(1)
    quantiles = (torch.arange(count, device=device) + torch.rand(shapes, count, device=device)) / count
    return torch.searchsorted(inside, (quantiles * inside[:, -1:]).long() + 1).clamp(max=size - 1)
