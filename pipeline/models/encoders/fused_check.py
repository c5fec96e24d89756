"""Holds each Triton kernel to plain torch: in the tests, and on the user's card before it is used."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.encoders import fused
from pipeline.models.encoders.layers import NormedLinear

# Less than one tile, and more rows than all programs take in one round; neither is a multiple of anything.
SIZES = ((3, 37), (135, 501))
Pairs = Iterator[tuple[Tensor, Tensor]]  # A kernel's result, and torch's.


def worst_error(
    widths: Sequence[int], device: torch.device, dtype: torch.dtype, sizes: Sequence[tuple[int, int]] = ()
) -> float:
    """Relative, of any result or gradient, for a PointNet of these widths and (clouds, points)."""
    check = _Check(device, dtype)
    pairs = (pair for size in sizes or SIZES for pair in check.network(widths, *size))
    with torch.autocast(device.type, enabled=False), torch.enable_grad():
        errors = [((found.float() - plain).norm() / plain.norm()).detach() for found, plain in pairs]
    return float(torch.stack(errors).nan_to_num(torch.inf).max())


@dataclass
class _Check:
    device: torch.device
    dtype: torch.dtype

    def __post_init__(self) -> None:
        self._generator = torch.Generator(self.device).manual_seed(0)

    def random(self, *shape: int, scale: float = 1) -> Tensor:
        """Exact in `dtype`, so that both forms have the same critical points and the same dead units."""
        drawn = torch.randn(shape, generator=self._generator, device=self.device)
        return (scale * drawn).to(self.dtype).float()

    def network(self, widths: Sequence[int], clouds: int, points: int) -> Pairs:
        layers, count = [self.normed(*sizes) for sizes in pairwise(widths)], clouds * points
        rows = plain = self.random(count, widths[0]).abs()
        widened, *moments = fused.rounded(rows, self.dtype)
        yield from zip((widened, *moments), _with_moments(F.pad(rows, (0, widened.shape[1] - widths[0]))))
        for normed in layers:
            yield from self.fold(normed, count)
        for inputs, outputs in pairwise((widened.shape[1], *widths[1:-1])):
            yield from self.layer(count, inputs, outputs, is_first=inputs == widened.shape[1])
        yield from self.maxima(self.random(clouds, points, widths[-2]), widths[-1])
        for normed in layers[:-1]:
            plain = F.linear(plain, *normed.folded(torch.float32)).relu()
        yield fused.narrow_layers(rows, [fused.folded(normed, self.dtype) for normed in layers[:-1]]), plain

    @torch.no_grad()
    def normed(self, inputs: int, outputs: int) -> NormedLinear:
        with torch.device("meta"):
            normed = NormedLinear(inputs, outputs)
        for name, value in normed.to_empty(device=self.device).state_dict().items():
            drawn = self.random(*value.shape, scale=inputs**-0.5 if value.ndim == 2 else 1)
            value.copy_(drawn.abs() + 0.5 if name.endswith("var") else drawn)
        return normed

    def fold(self, normed: NormedLinear, count: int) -> Pairs:
        channels, twin = normed.linear.in_features, copy.deepcopy(normed)
        weight, bias = fused.folded(normed, self.dtype)
        yield from zip((weight[:, :channels], bias), normed.folded(torch.float32))
        moments = [each.requires_grad_() for each in _with_moments(self.random(256, weight.shape[1]) + 1)[1:]]
        weight, bias = fused.folded_in_training(normed, moments[0], moments[1], count)
        scale, shift = twin.normalising(moments[0][:channels], moments[1][:channels, :channels], count)
        expected = twin.linear.weight * scale[:, None], shift
        probes = [self.random(*each.shape) for each in expected]
        yield from _compared(
            (weight[:, :channels], bias),
            expected,
            probes,
            [*normed.parameters(), *moments],
            [*twin.parameters(), *moments],
        )
        yield from zip(list(normed.buffers())[:2], twin.buffers())

    def layer(self, count: int, inputs: int, outputs: int, is_first: bool) -> Pairs:
        x = self.random(count, inputs).requires_grad_(not is_first)
        weight = self.random(outputs, inputs, scale=inputs**-0.5).requires_grad_()
        bias = self.random(outputs, scale=0.5).requires_grad_()
        # Scaled so that a moment, which averages over the rows, moves them as much as their own gradient.
        square = self.random(outputs, outputs, scale=count / 12)
        probes = self.random(count, outputs), self.random(outputs, scale=count), square + square.T
        found, expected = (
            fused.layer(x.to(self.dtype), weight, bias),
            _with_moments(F.linear(x, weight, bias).relu()),
        )
        leaves = [each for each in (x, weight, bias) if each.requires_grad]
        yield from _compared(found, expected, probes, leaves, leaves)

    def maxima(self, local: Tensor, features: int) -> Pairs:
        weight = self.random(features, local.shape[2], scale=local.shape[2] ** -0.5)
        leaves = local.requires_grad_(), weight.requires_grad_()
        found, expected = fused.maxima(local.to(self.dtype), weight), (local @ weight.T).max(1).values
        yield from _compared([found], [expected], [self.random(*expected.shape)], leaves, leaves)
        with torch.no_grad():
            found = fused.maxima(local.to(self.dtype), weight)
        yield found, expected


def _compared(
    found: Sequence[Tensor],
    expected: Sequence[Tensor],
    probes: Sequence[Tensor],
    own_leaves: Sequence[Tensor],
    leaves: Sequence[Tensor],
) -> Pairs:
    """Both forms' results, and then the gradients that the `probes` give their leaves."""
    yield from zip(found, expected)
    yield from zip(
        torch.autograd.grad(found, own_leaves, probes), torch.autograd.grad(expected, leaves, probes)
    )


def _with_moments(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return rows, rows.mean(0), rows.T.cov(correction=0)
