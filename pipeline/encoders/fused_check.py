"""Holds each Triton kernel to plain torch: in the tests, and on the user's card before it is used."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from pipeline.encoders import fused

# Less than one tile, and more rows than all programs take in one round; neither is a multiple of anything.
SIZES = ((3, 37), (35, 501))


def worst_error(
    widths: Sequence[int], device: torch.device, dtype: torch.dtype, sizes: Sequence[tuple[int, int]] = ()
) -> float:
    """Relative, of any result or gradient, for a PointNet of these widths and (clouds, points)."""
    pairs = (pair for size in sizes or SIZES for pair in _results(widths, *size, device, dtype))
    with torch.autocast(device.type, enabled=False), torch.enable_grad():
        errors = [(found.float() - plain).norm() / plain.norm() for found, plain in pairs]
    return float(torch.stack(errors).detach().nan_to_num(torch.inf).max())


def _results(
    widths: Sequence[int], clouds: int, points: int, device: torch.device, dtype: torch.dtype
) -> Iterator[tuple[Tensor, Tensor]]:
    generator, count = torch.Generator().manual_seed(0), clouds * points

    def random(*shape: int, scale: float = 1) -> Tensor:
        """Exact in `dtype`, so that both forms have the same critical points and the same dead units."""
        return (scale * torch.randn(shape, generator=generator)).to(device, dtype).float()

    def compared(
        fast: Callable, plain: Callable, x: Tensor, *others: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        inputs = [tensor.detach().requires_grad_() for tensor in (x, *others)]
        found, expected = fast(inputs[0].to(dtype), *inputs[1:]), plain(*inputs)
        yield from zip(found, expected)
        # Scaled so that a moment, which averages over the rows, moves them as much as their own gradient.
        scales = 1, count, count / 8
        probes = [random(*each.shape, scale=scale) for each, scale in zip(expected, scales)]
        yield from zip(*(torch.autograd.grad(outputs, inputs, probes) for outputs in (found, expected)))

    *layers, (last, _) = ((random(b, a, scale=a**-0.5), random(b, scale=0.5)) for a, b in pairwise(widths))
    rows = plain = random(count, widths[0])
    for weight, bias in layers:
        yield from compared(fused.layer, _layer, random(count, weight.shape[1]), weight, bias)
        plain = _layer(plain, weight, bias)[0]
    yield fused.narrow_layers(rows.to(dtype), layers), plain

    local = random(clouds, points, widths[-2])
    yield from compared(lambda x, weight: (fused.maxima(x, weight),), _maxima, local, last)
    with torch.no_grad():
        tops = fused.maxima(local.to(dtype), last)
    yield tops, _maxima(local, last)[0]


def _layer(rows: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    outputs = torch.relu(rows @ weight.T + bias)
    return outputs, outputs.mean(0), outputs.T.cov(correction=0)


def _maxima(local: Tensor, weight: Tensor) -> tuple[Tensor]:
    return ((local @ weight.T).max(1).values,)
