"""Random parts of shapes."""

import torch
import torch.nn.functional as F
from torch import Tensor

PROBES = 64


def random_points(table: Tensor) -> Tensor:
    """The row of a random point of each shape, from (shapes, points, width)."""
    shapes, device = len(table), table.device
    return table[torch.arange(shapes, device=device), torch.randint(table.shape[1], (shapes,), device=device)]


def crop_in_space(places: Tensor, count: int, least_share: float) -> Tensor:
    offsets = places - random_points(places)[:, None]
    return crop_about(offsets.square_() @ offsets.new_ones(places.shape[2]), count, least_share)


def crop_about(distances: Tensor, count: int, least_share: float) -> Tensor:
    """(shapes, count) points, drawn from a ball that holds between `least_share` and all of each shape."""
    (shapes, size), device = distances.shape, distances.device
    # The radius is read off a few points, because sorting them all would cost a tenth of the step.
    radii = F.pad(distances[:, :PROBES].sort(1).values, (0, 1), value=torch.inf)
    shares = least_share + (1 - least_share) * torch.rand(shapes, 1, device=device)
    radius = radii.gather(1, (shares * radii.shape[1]).long().clamp(max=radii.shape[1] - 1))
    inside = (distances <= radius).cumsum(1)
    places = (torch.arange(count, device=device) + torch.rand(shapes, count, device=device)) / count
    return torch.searchsorted(inside, (places * inside[:, -1:]).long() + 1).clamp(max=size - 1)
