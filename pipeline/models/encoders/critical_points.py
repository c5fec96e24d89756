"""A linear layer, batch norm and max pooling, without the points x features table between them.

The layer is linear, so the norm's statistics follow from the mean and covariance of its narrow input.
The maximum passes gradient only to each feature's critical point; the rest flows through those moments.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Points multiplied at once: on a CPU, few enough that their products are still in cache for the maximum.
TILE_POINTS = {"cpu": 1024, "cuda": 1 << 17}


def _tile_points(clouds: Tensor) -> int:
    return TILE_POINTS[clouds.device.type] * (torch.get_num_threads() if clouds.is_cpu else 1)


def tile_clouds(clouds: Tensor) -> int:
    """Returns how many of these clouds, (clouds, points, channels), make one tile."""
    return max(1, _tile_points(clouds) // clouds.shape[1])


def _products(local: Tensor, weight: Tensor) -> Iterator[Tensor]:
    """Yields `local @ weight.T` for one tile of clouds at a time, always in the same buffer."""
    step = min(tile_clouds(local), len(local))
    buffer = local.new_empty(step, local.shape[1], len(weight))
    for tile in local.split(step):
        products = buffer[: len(tile)]
        torch.mm(tile.flatten(0, 1), weight.T, out=products.flatten(0, 1))
        yield products


def maxima(local: Tensor, weight: Tensor) -> Tensor:
    """Returns the maximum over points of `local @ weight.T`, (clouds, features)."""
    runs = local.split(_tile_points(local) // 2, 1)  # With no argmax to find, smaller tiles are quicker.
    return reduce(
        torch.maximum, (torch.cat([each.amax(1) for each in _products(run, weight)]) for run in runs)
    )


def maxima_and_argmax(local: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the `maxima` and the indices of the points that attain them, each (clouds, features)."""
    top, argmax = (torch.cat(parts) for parts in zip(*map(_max_over_points, _products(local, weight))))
    return top, argmax


def _max_over_points(products: Tensor) -> tuple[Tensor, Tensor]:
    if not products.is_cpu:
        return products.max(1)
    # Pooling a channels-last image is vectorised; `max(dim)` is not, and takes 5 to 15 times as long.
    top, argmax = F.adaptive_max_pool2d_with_indices(products[:, :, None].permute(0, 3, 1, 2), 1)
    return top.flatten(1), argmax.flatten(1)


def _gram(rows: Tensor) -> Tensor:
    """Computes `rows.T @ rows`, and saves a quarter of the work because the result is symmetric."""
    half = rows.shape[1] // 2
    upper, corner = rows[:, :half].T @ rows, rows[:, half:].T @ rows[:, half:]
    return torch.cat([upper, torch.cat([upper[:, half:].T, corner], 1)])


class MaximaAndMoments(torch.autograd.Function):
    """Computes the maxima of (clouds, points, channels), and the channels' mean and covariance.

    They are one function so that their three gradients are summed into one tensor the size of the input.
    """

    @staticmethod
    def forward(ctx: Any, local: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        exact = weight.dtype
        top, argmax = maxima_and_argmax(local, weight.to(local.dtype))
        flat = local.flatten(0, 1)
        mean = flat.mean(0, dtype=exact)
        centred = flat - mean.to(flat.dtype)
        ctx.save_for_backward(flat, centred, weight, argmax)
        return top.to(exact), mean, _gram(centred).to(exact) / len(flat)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        d_top, d_mean, d_covariance = gradients
        flat, centred, weight, argmax = ctx.saved_tensors
        (clouds, features), count, dtype = argmax.shape, len(flat), flat.dtype
        rows = argmax + torch.arange(0, count, count // clouds, device=flat.device)[:, None]
        d_top = d_top.to(dtype)
        # An embedding bag is a weighted sum of chosen rows, which is all that either product needs.
        d_weight = F.embedding_bag(rows.T, flat, per_sample_weights=d_top.T, mode="sum")
        rows = rows.flatten()
        order = rows.int().argsort(stable=True)
        # Not `bincount`, which on a GPU waits for the host.
        held = rows.new_zeros(count).scatter_add_(0, rows, torch.ones_like(rows))
        starts, d_top = held.cumsum(0) - held, d_top.flatten().index_select(0, order)
        d_flat = F.embedding_bag(
            order % features, weight.to(dtype), starts, per_sample_weights=d_top, mode="sum"
        )
        d_flat.addmm_(centred, ((d_covariance + d_covariance.T) / count).to(dtype))
        d_flat += (d_mean / count).to(dtype)
        return d_flat.unflatten(0, (clouds, -1)), d_weight.to(weight.dtype)
