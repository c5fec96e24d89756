"""PointNet's layers on Triton's kernels. Norms are folded in, so a layer is only a weight and a bias.

Points come in the working precision; weights, moments and maxima are float32.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor, nn

from pipeline.models.encoders import kernels
from pipeline.models.encoders.layers import NormedLinear

# Sums over all rows are split between at most this many programs: two for each multiprocessor of an H100.
PROGRAMS = 264
NARROWEST = 16  # that a tensor core multiplies
# Launch parameters by kernel and width. They fit a small card's shared memory, and are not tuned on any.
TILES: dict[str, dict[str, int]] = {
    "narrow_layers": {"ROWS": 128, "num_warps": 8},
    "forward_16": {"ROWS": 256, "num_warps": 4},
    "forward_32": {"ROWS": 128, "num_warps": 4},
    "forward_64": {"ROWS": 64, "num_warps": 4},
    "forward_128": {"ROWS": 64, "num_warps": 8},
    "backward_64": {"ROWS": 64, "num_warps": 4, "num_stages": 2},
    "backward_128": {"ROWS": 32, "num_warps": 8, "num_stages": 2},
    "multiply_and_max": {"FEATURES": 128, "POINTS": 64},
    "backward_to_points": {"FEATURES": 64, "POINTS": 128, "num_warps": 8, "num_stages": 1},
    "backward_to_weight": {"CLOUDS": 32},
}


def in_training(clouds: Tensor, layers: Sequence[NormedLinear], dtype: torch.dtype) -> Tensor:
    """Each norm follows from the moments of its layer's input, which the kernel before it has summed."""
    rows, mean, covariance = rounded(clouds.flatten(0, 1), dtype)
    for normed in layers:
        weight, shift = folded_in_training(normed, mean, covariance, len(rows))
        if normed is not layers[-1]:
            rows, mean, covariance = layer(rows, weight, shift)
    return maxima(rows.unflatten(0, clouds.shape[:2]), weight) + shift


@torch.no_grad()
def outside_training(clouds: Tensor, layers: Sequence[NormedLinear], dtype: torch.dtype) -> Tensor:
    *narrow, (weight, bias) = (folded(normed, dtype) for normed in layers)
    return maxima(narrow_layers(clouds.flatten(0, 1), narrow).unflatten(0, clouds.shape[:2]), weight) + bias


def rounded(rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The input in `dtype`, with zero columns up to a width that the kernels take; and its two moments."""
    return _layer_and_moments(rows.contiguous(), None, None, _widened(rows.shape[1]), dtype)


def folded(normed: NormedLinear, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The one weight and bias that a layer and its norm amount to outside training."""
    return _fold(normed.linear.weight, normed.norm, None, None, 2, dtype)


def folded_in_training(
    normed: NormedLinear, mean: Tensor, covariance: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The same for `count` input rows that have these moments. The norm's statistics follow them."""
    norm = normed.norm
    return _Fold.apply(normed.linear.weight, norm.weight, norm.bias, mean, covariance, norm, count)


def layer(rows: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`relu(rows @ weight.T + bias)`, with its mean and covariance, which the next norm needs."""
    return _Layer.apply(rows, weight, bias)


def maxima(local: Tensor, weight: Tensor) -> Tensor:
    """(clouds, features): the maximum over points of `local @ weight.T`."""
    if torch.is_grad_enabled():
        return _Maxima.apply(local.contiguous(), weight.contiguous())
    return _multiply_and_max(local.contiguous(), weight.to(local.dtype).contiguous(), None)


def narrow_layers(rows: Tensor, layers: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Each `folded` weight and bias with its ReLU in turn. No gradient flows."""
    weights, biases = zip(*layers)
    widths = (weights[0].shape[1], *map(len, biases))
    local = weights[0].new_empty(len(rows), widths[-1])
    kernels.narrow_layers[lambda tile: (triton.cdiv(len(rows), tile["ROWS"]),)](
        rows.contiguous(), weights, biases, local, *rows.shape, widths, **TILES["narrow_layers"]
    )
    return local


class _Fold(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, gain: Tensor, bias: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
        mean, covariance, norm, count = others
        ctx.eps = norm.eps
        ctx.save_for_backward(weight, gain, mean, covariance)
        return _fold(weight, norm, mean, covariance, count, torch.float32)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        d_folded, d_shift = (gradient.contiguous() for gradient in gradients)
        weight, gain, mean, covariance = ctx.saved_tensors
        programs, inputs = len(weight) // NARROWEST, len(mean)
        d_weight, d_gain = torch.empty_like(weight), torch.empty_like(gain)
        shares = mean.new_empty(programs, inputs + 1, inputs)
        kernels.fold_norm_backward[(programs,)](
            *(weight, gain, mean, covariance, d_folded, d_shift, d_weight, d_gain, shares),
            *(weight.shape[1], ctx.eps, inputs, NARROWEST),
            num_warps=8,
        )
        d_moments = shares.sum(0)
        return d_weight, d_gain, d_shift, d_moments[-1], d_moments[:-1], None, None


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        y, mean, covariance = _layer_and_moments(x, weight, bias, len(weight), x.dtype)
        ctx.save_for_backward(x, weight, y, mean)
        return y, mean, covariance

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight, y, mean = ctx.saved_tensors
        (outputs, inputs), tile = weight.shape, TILES[f"backward_{len(weight)}"]
        programs = min(PROGRAMS, triton.cdiv(len(x), tile["ROWS"]))
        d_x = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        shares = mean.new_empty(programs, outputs * (inputs + 1))
        kernels.layer_backward[(programs,)](
            *(x, weight, y, mean, *(gradient.contiguous() for gradient in gradients), d_x, shares),
            *(len(x), inputs, outputs),
            **tile,
        )
        d_weight, d_bias = shares.sum(0).split(outputs * inputs)
        return d_x, d_weight.view_as(weight), d_bias


class _Maxima(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor, weight: Tensor) -> Tensor:
        weight, argmax = weight.to(local.dtype), local.new_empty(len(local), len(weight), dtype=torch.int32)
        tops = _multiply_and_max(local, weight, argmax)
        ctx.save_for_backward(local, weight, argmax)
        return tops

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        d_tops, (local, weight, argmax) = gradients[0].contiguous(), ctx.saved_tensors
        (clouds, points, inputs), features = local.shape, len(weight)
        d_local, d_weight = torch.empty_like(local), d_tops.new_empty(weight.shape)
        kernels.max_backward_to_weight[(features,)](
            d_tops, argmax, local, d_weight, clouds, points, inputs, features, **TILES["backward_to_weight"]
        )
        kernels.max_backward_to_points[lambda tile: (clouds * triton.cdiv(points, tile["POINTS"]),)](
            d_tops,
            *argmax.sort(stable=True),
            weight,
            d_local,
            points,
            inputs,
            features,
            **TILES["backward_to_points"],
        )
        return d_local, d_weight


def _widened(channels: int) -> int:
    return max(NARROWEST, triton.next_power_of_2(channels))


def _fold(
    weight: Tensor,
    norm: nn.BatchNorm1d,
    mean: Tensor | None,
    covariance: Tensor | None,
    count: int,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    outputs, channels = weight.shape
    folded, shift = weight.new_empty(outputs, _widened(channels), dtype=dtype), weight.new_empty(outputs)
    kernels.fold_norm[(outputs // NARROWEST,)](
        *(weight, norm.weight, norm.bias, norm.running_mean, norm.running_var, mean, covariance),
        *(folded, shift, channels, count / (count - 1), norm.momentum, norm.eps, folded.shape[1], NARROWEST),
        num_warps=8,
    )
    return folded, shift


def _layer_and_moments(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, outputs: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    (count, channels), tile = x.shape, TILES[f"forward_{outputs}"]
    programs, y = min(PROGRAMS, triton.cdiv(count, tile["ROWS"])), x.new_empty(count, outputs, dtype=dtype)
    sums, grams, mean, covariance = (
        x.new_empty(*shape, outputs, dtype=torch.float32)
        for shape in ((programs,), (programs, outputs), (), (outputs,))
    )
    kernels.layer_and_sums[(programs,)](
        x, weight, bias, y, sums, grams, count, channels, _widened(channels), outputs, **tile
    )
    kernels.moments_of_sums[(outputs,)](
        sums, grams, mean, covariance, count, programs, outputs, SHARES=64, num_warps=8
    )
    return y, mean, covariance


def _multiply_and_max(local: Tensor, weight: Tensor, argmax: Tensor | None) -> Tensor:
    (clouds, points, inputs), features = local.shape, len(weight)
    tops = local.new_empty(clouds, features, dtype=torch.float32)
    kernels.multiply_and_max[lambda tile: (clouds * features // tile["FEATURES"],)](
        local, weight, tops, argmax, points, inputs, features, **TILES["multiply_and_max"]
    )
    return tops
