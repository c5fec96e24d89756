"""PointNet's layers on Triton's kernels. Norms are folded in, so a kernel sees only a weight and a bias.

Points come in the working precision; weights, moments and maxima are float32.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor

from pipeline.encoders import kernels
from pipeline.encoders.layers import NormedLinear

ROWS = 64
# Sums over all rows are split between at most this many programs: two for each multiprocessor of an H100.
PROGRAMS = 264
NARROWEST = 16  # that a tensor core multiplies


def in_training(clouds: Tensor, layers: Sequence[NormedLinear]) -> Tensor:
    """Each norm follows from the moments of its layer's input, which the kernel before it has summed."""
    rows, exact = clouds.flatten(0, 1), clouds.float()
    centred = exact - (mean := exact.mean((0, 1)))
    covariance = (centred.mT @ centred).sum(0) / len(rows)
    for normed in layers:
        scale, shift = normed.normalising(mean, covariance, len(rows))
        weight = normed.linear.weight * scale[:, None]
        if normed is not layers[-1]:
            rows, mean, covariance = layer(rows, weight, shift)
    return maxima(rows.unflatten(0, clouds.shape[:2]), weight) + shift


@torch.no_grad()
def outside_training(clouds: Tensor, layers: Sequence[NormedLinear]) -> Tensor:
    *narrow, (weight, bias) = (normed.folded(torch.float32) for normed in layers)
    return maxima(narrow_layers(clouds.flatten(0, 1), narrow).unflatten(0, clouds.shape[:2]), weight) + bias


def widened(rows: Tensor) -> Tensor:
    """With zero columns added, up to a width that the kernels take."""
    width = rows.shape[1]
    missing = max(NARROWEST, triton.next_power_of_2(width)) - width
    return (F.pad(rows, (0, missing)) if missing else rows).contiguous()


def layer(rows: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`relu(rows @ weight.T + bias)`, with its mean and covariance, which the next norm needs."""
    return _Layer.apply(widened(rows), widened(weight), bias)


def maxima(local: Tensor, weight: Tensor) -> Tensor:
    """(clouds, features): the maximum over points of `local @ weight.T`."""
    if torch.is_grad_enabled():
        return _Maxima.apply(local.contiguous(), weight.contiguous())
    return _multiply_and_max(local.contiguous(), weight.to(local.dtype).contiguous(), None)


def narrow_layers(rows: Tensor, layers: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Each (weight, bias) with its ReLU in turn. No gradient flows."""
    rows, biases = widened(rows), tuple(bias for _, bias in layers)
    weights = tuple(widened(weight.to(rows.dtype)) for weight, _ in layers)
    widths, local = (rows.shape[1], *map(len, biases)), rows.new_empty(len(rows), len(biases[-1]))
    grid = (triton.cdiv(len(rows), 128),)
    kernels.narrow_layers[grid](rows, weights, biases, local, len(rows), widths, ROWS=128, num_warps=8)
    return local


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, (outputs, inputs), count = weight.to(x.dtype), weight.shape, len(x)
        programs = min(PROGRAMS, triton.cdiv(count, ROWS))
        y = x.new_empty(count, outputs)
        sums, grams = bias.new_empty(programs, outputs), bias.new_empty(programs, outputs, outputs)
        kernels.layer_and_sums[(programs,)](
            x, weight, bias, y, sums, grams, count, inputs, outputs, ROWS, num_warps=outputs // 16
        )
        mean = sums.sum(0) / count
        ctx.programs = programs
        ctx.save_for_backward(x, weight, y, mean)
        return y, mean, torch.addr(grams.sum(0), mean, mean, beta=1 / count, alpha=-1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d_y, d_mean, d_covariance = gradients
        x, weight, y, mean = ctx.saved_tensors
        (outputs, inputs), count, programs = weight.shape, len(x), ctx.programs
        d_centred = ((d_covariance + d_covariance.T) / count).to(x.dtype).contiguous()
        d_x = torch.empty_like(x)
        d_weights, d_biases = mean.new_empty(programs, outputs, inputs), mean.new_empty(programs, outputs)
        kernels.layer_backward[(programs,)](
            *(x, weight, y, mean, d_y.contiguous(), d_mean / count, d_centred, d_x, d_weights, d_biases),
            *(count, inputs, outputs),
            ROWS=ROWS * 64 // outputs,  # What fits the registers, and the shared memory of a small card.
            num_warps=outputs // 16,
            num_stages=2,
        )
        return d_x, d_weights.sum(0), d_biases.sum(0)


class _Maxima(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor, weight: Tensor) -> Tensor:
        weight, holders = weight.to(local.dtype), local.new_empty(len(local), len(weight), dtype=torch.int32)
        tops = _multiply_and_max(local, weight, holders)
        ctx.save_for_backward(local, weight, holders)
        return tops

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        d_tops, (local, weight, holders) = gradients[0].contiguous(), ctx.saved_tensors
        (clouds, points, inputs), features = local.shape, len(weight)
        d_local, d_weight = torch.empty_like(local), d_tops.new_empty(weight.shape)
        kernels.max_backward_to_points[(clouds * triton.cdiv(points, 128),)](
            d_tops, holders, weight, d_local, points, inputs, features, FEATURES=64, POINTS=128, num_warps=8
        )
        kernels.max_backward_to_weight[(features,)](
            d_tops, holders, local, d_weight, clouds, points, inputs, features, CLOUDS=32
        )
        return d_local, d_weight


def _multiply_and_max(local: Tensor, weight: Tensor, holders: Tensor | None) -> Tensor:
    (clouds, points, inputs), features = local.shape, len(weight)
    tops = local.new_empty(clouds, features, dtype=torch.float32)
    kernels.multiply_and_max[(clouds * features // 128,)](
        local, weight, tops, holders, points, inputs, features, FEATURES=128, POINTS=64
    )
    return tops
