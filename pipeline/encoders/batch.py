"""Shapes in their canonical frames, and the channels that an encoder reads from them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pipeline.config import Axis, Pose
from pipeline.shapes.pose import frames

CHANNELS: dict[Pose, int] = {"any": 10, "upright": 10, "aligned": 3}
# Axes whose lengths differ by less than about this share are blended instead of ranked.
TIE = 0.1
# A shape less lopsided than about this along an axis counts as symmetric along it.
SYMMETRIC = 0.2
# A spread and a skew that no real axis has: they pin the up axis to the last rank and to its own sign.
PINNED = 100.0


@dataclass(frozen=True)
class Batch:
    points: Tensor  # (shapes, points, 3)
    normals: Tensor  # (shapes, points, 3), of either sign
    spread: Tensor  # (shapes, 3): the whole shape's log standard deviation along each axis
    skew: Tensor  # (shapes, 3): and how lopsided it is

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, shapes: Tensor | slice) -> Batch:
        return Batch(*(tensor[shapes] for tensor in self.tensors))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.points, self.normals, self.spread, self.skew

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> Batch:
        return Batch(*(tensor.to(device).to(dtype) for tensor in self.tensors))

    def first_points(self, count: int | None) -> Batch:
        """Points are stored in random order, so the first few are a fair sample."""
        return replace(self, points=self.points[:, :count], normals=self.normals[:, :count])


def canonical_frames(points: np.ndarray, normals: np.ndarray, pose: Pose, up: Axis) -> np.ndarray:
    if pose == "aligned":
        return np.tile(np.eye(3, dtype=np.float32), (len(points), 1, 1))
    return frames(points, normals, "xyz".index(up) if pose == "upright" else None)


def posed(points: np.ndarray, normals: np.ndarray, pose: Pose, up: Axis) -> Batch:
    """Centred clouds, (shapes, points, 3), turned into their frames."""
    frame = torch.from_numpy(canonical_frames(points, normals, pose, up))
    turned, turned_normals = (torch.tensor(array, dtype=torch.float32) @ frame for array in (points, normals))
    deviation = (turned.square().mean(1) + 1e-4).sqrt()
    spread, standard = deviation.log(), turned / deviation[:, None]
    if pose == "upright":
        spread[:, 2] = -PINNED
    # Summed over tied axes, the third moments form a vector, which is zero for a part of three equal arms.
    tied = torch.exp(-((spread[:, :, None] - spread[:, None]) / TIE).square())
    skew = (standard.mT @ standard.square() * tied).sum(2) / turned.shape[1]
    if pose == "upright":
        skew[:, 2] = PINNED
    return Batch(turned, turned_normals, spread, skew)


def channels(batch: Batch, pose: Pose) -> Tensor:
    """(shapes, points, channels), the same whichever signs and order a frame happened to give its axes.

    For the longest, middle and shortest axis: a point's distance along it, its place towards the shape's
    tail, and how far its normal faces that way; then how far its tangent plane is from the centre. Tied
    axes are blended as sums of squares, which is why a round part may sit at any angle about its own axis.
    """
    if pose == "aligned":
        return batch.points
    longest, shortest = (batch.spread / TIE).softmax(1), (-batch.spread / TIE).softmax(1)
    ranks = torch.stack([longest, (1 - longest - shortest).clamp(min=0), shortest], 2)  # (shapes, axis, rank)
    sides = torch.tanh(batch.skew / SYMMETRIC)[:, :, None] * ranks
    distances = (batch.points.square() @ ranks).sqrt()
    plane = (batch.points * batch.normals).sum(2, keepdim=True).abs()
    return torch.cat([distances, batch.points @ sides, batch.normals.square() @ ranks, plane], 2)
