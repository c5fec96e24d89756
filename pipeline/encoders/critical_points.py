"""A linear layer, batch norm and max pooling, without the points x features table between them.

The layer is linear, so the norm's statistics follow from the mean and covariance of its narrow input.
The maximum passes gradient only to each feature's critical point; the rest flows through those moments.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Points multiplied at once: on a CPU, few enough that their products are still in cache for the maximum.
TILE_POINTS = {"cpu": 1024, "cuda": 1 << 17}


def tile_clouds(clouds: Tensor) -> int:
    """How many of these (clouds, points, channels) make one tile."""
    threads = torch.get_num_threads() if clouds.is_cpu else 1
    return max(1, TILE_POINTS[clouds.device.type] * threads // clouds.shape[1])


def _products(local: Tensor, weight: Tensor) -> Iterator[Tensor]:
    """`local @ weight.T` a tile of clouds at a time, each in the same buffer."""
    step = min(tile_clouds(local), len(local))
    buffer = local.new_empty(step, local.shape[1], len(weight))
    for tile in local.split(step):
        products = buffer[: len(tile)]
        torch.mm(tile.flatten(0, 1), weight.T, out=products.flatten(0, 1))
        yield products


def maxima(local: Tensor, weight: Tensor) -> Tensor:
    """(clouds, features): the maximum over points of `local @ weight.T`."""
    return torch.cat([products.amax(1) for products in _products(local, weight)])


def maxima_and_holders(local: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima, and the point that holds each."""
    # Pooling a channels-last image is vectorised; `max(dim)` is not, and takes 5 to 15 times as long.
    pooled = [
        F.adaptive_max_pool2d_with_indices(products[:, :, None].permute(0, 3, 1, 2), 1)
        for products in _products(local, weight)
    ]
    top, holders = (torch.cat(parts).flatten(1) for parts in zip(*pooled))
    return top, holders


class MaximaAndMoments(torch.autograd.Function):
    """From (clouds, points, channels): the maxima, and the channels' mean and covariance.

    One function, so that the three gradients are summed into one tensor the size of the input.
    """

    @staticmethod
    def forward(ctx: Any, local: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        exact = weight.dtype
        top, holders = maxima_and_holders(local, weight.to(local.dtype))
        flat = local.flatten(0, 1)
        mean = flat.mean(0, dtype=exact)
        centred = flat - mean.to(flat.dtype)
        ctx.save_for_backward(flat, centred, weight, holders)
        return top.to(exact), mean, (centred.T @ centred).to(exact) / len(flat)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        d_top, d_mean, d_covariance = gradients
        flat, centred, weight, holders = ctx.saved_tensors
        (clouds, features), count, dtype = holders.shape, len(flat), flat.dtype
        rows = holders + torch.arange(0, count, count // clouds, device=flat.device)[:, None]
        d_top = d_top.to(dtype)
        # An embedding bag is a weighted sum of chosen rows, which is all that either product needs.
        d_weight = F.embedding_bag(rows.T, flat, per_sample_weights=d_top.T, mode="sum")
        sorted_rows, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(sorted_rows, torch.arange(count, device=flat.device))
        d_flat = F.embedding_bag(
            order % features, weight.to(dtype), starts, per_sample_weights=d_top.flatten()[order], mode="sum"
        )
        d_flat.addmm_(centred, ((d_covariance + d_covariance.T) / count).to(dtype))
        d_flat += (d_mean / count).to(dtype)
        return d_flat.unflatten(0, (clouds, -1)), d_weight.to(weight.dtype)
