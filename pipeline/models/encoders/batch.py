"""What an encoder reads. Each kind of input is a subclass, which also knows its own random views."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pipeline.config import MethodSettings
from pipeline.geometry.operators import Shapes


@dataclass(frozen=True)
class Batch:
    """Every tensor among the fields has a row for each shape."""

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        raise NotImplementedError

    def first_points(self, count: int | None) -> Self:
        """Keeps the first `count` points of each shape, which are a fair sample as their order is random."""
        raise NotImplementedError

    def views(self, points: int, crop: float, stretch: float) -> Self:
        """Returns a random view of each shape, augmented in the ways that a descriptor should ignore."""
        raise NotImplementedError

    def mean(self, of_points: Tensor) -> Tensor:
        """Averages values, (shapes, points, ...), over each shape. The sampling weights the mean by area."""
        return of_points.mean(1)

    @classmethod
    def gathered(cls, parts: Iterable[Self], count: int) -> Self:
        """Concatenates batches that hold `count` shapes in all.

        Tensors with a row for each point are kept in half precision, and mapped from a temporary file.
        """
        whole, start = None, 0
        for part in parts:
            whole = part.map(lambda tensor: _buffer_for(tensor, count)) if whole is None else whole
            for buffer, piece in zip(whole.tensors, part.tensors):
                buffer[start : start + len(part)] = piece
            start += len(part)
        assert whole is not None
        return whole

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, shapes: Tensor | slice) -> Self:
        return self.map(lambda tensor: tensor[shapes])

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> Self:
        return self.map(
            lambda tensor: tensor.to(device).to(dtype if tensor.is_floating_point() else tensor.dtype)
        )

    @property
    def point_count(self) -> int:
        """The number of points in each shape."""
        return next(tensor.shape[1] for tensor in self.tensors if tensor.ndim > 2)

    @property
    def tensors(self) -> list[Tensor]:
        return [value for value in vars(self).values() if isinstance(value, Tensor)]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(
            self, **{name: change(value) for name, value in vars(self).items() if isinstance(value, Tensor)}
        )


def stacked(shapes: Shapes, name: str) -> Tensor:
    """Stacks one of the operator's arrays over all shapes, and widens half precision to float32."""
    tensor = torch.from_numpy(np.stack([arrays[name] for arrays in shapes.operators]))
    return tensor.float() if tensor.dtype == torch.float16 else tensor


def take(table: Tensor, indices: Tensor) -> Tensor:
    """Selects each shape's own `indices`, (shapes, ...), from `table`, (shapes, points, ...).

    It does what `torch.gather` would, in less time.
    """
    starts = torch.arange(0, len(table) * table.shape[1], table.shape[1], device=table.device)
    rows = indices.flatten(1) + starts[:, None]
    return table.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, indices.shape)


def _buffer_for(tensor: Tensor, count: int) -> Tensor:
    if tensor.ndim < 3:
        return tensor.new_empty(count, *tensor.shape[1:])
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float16, "w+", shape=(count, *tensor.shape[1:])))
