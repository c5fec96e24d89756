"""Clouds in their canonical frames, and the channels that an encoder reads from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.config import Axis, MethodSettings, Pose
from pipeline.geometry.frames import frames
from pipeline.geometry.measured import CHANNELS as MEASURED_CHANNELS
from pipeline.geometry.measured import STEPS
from pipeline.geometry.operators import Shapes
from pipeline.models.encoders.batch import Batch, stacked, take
from pipeline.models.encoders.crops import crop_in_space
from pipeline.models.specs import spec_for

# Axes whose lengths differ by less than about this share are blended instead of ranked.
TIE = 0.1
# A shape less lopsided than about this along an axis counts as symmetric along it.
SYMMETRIC = 0.2
# A spread and a skew that no real axis has: they pin the up axis to the last rank and to its own sign.
PINNED = 100.0
JITTER = 0.01
# Without noise, a shape's exact spread and skew would give away which shape a crop was cut from.
SKEW_NOISE = 0.075
MEASURED_NOISE, NORMAL_NOISE = 0.1, 0.1
WRONG_POINTS, WRONG_NORMAL = 0.4, 0.6  # In the roughest view: their share, and the noise on their normals.


@dataclass(frozen=True)
class Clouds(Batch):
    points: Tensor  # (shapes, points, 3)
    normals: Tensor  # (shapes, points, 3), of either sign
    spread: Tensor  # (shapes, 3): the whole shape's log standard deviation along each axis
    skew: Tensor  # (shapes, 3): and how lopsided it is
    pose: Pose
    measured: Tensor | None = None  # (shapes, points, channels): see `geometry.measured`
    pictures: Tensor | None = None  # (shapes, views, width): the image model's features

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        clouds = cls.bare(shapes, settings)
        if spec_for(settings).reads_pictures:
            clouds = replace(clouds, pictures=stacked(shapes, "pictures"))
        return clouds.with_measured(stacked(shapes, "measured")) if settings.measured else clouds

    @classmethod
    def bare(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        """Takes all of the points and normals, and nothing that an operator adds."""
        points, normals = (
            torch.tensor(each, dtype=torch.float32) for each in (shapes.points, shapes.normals)
        )
        return cls.posed(points, normals, settings)

    @classmethod
    def posed(cls, points: Tensor, normals: Tensor, settings: MethodSettings) -> Self:
        """Rotates centred clouds of radius 1, (shapes, points, 3), into their canonical frames."""
        return cls(*_posed(points, normals, settings.pose, settings.up), settings.pose)

    @staticmethod
    def channel_count(pose: Pose, measured: bool = False) -> int:
        """Returns the width of `channels()`."""
        return (3 + 3 * measured if pose == "aligned" else 10) + MEASURED_CHANNELS * measured

    def with_measured(self, stored: Tensor) -> Self:
        """Adds measured channels as they are stored, and keeps only the points that have them."""
        return replace(self, measured=stored.to(self.points) / STEPS).first_points(stored.shape[1])

    def first_points(self, count: int | None) -> Self:
        measured = None if self.measured is None else self.measured[:, :count]
        return replace(
            self, points=self.points[:, :count], normals=self.normals[:, :count], measured=measured
        )

    def views(self, points: int, crop: float, stretch: float) -> Self:
        return self.view_of(crop_in_space(self.points, points, crop), stretch)

    def view_of(self, chosen: Tensor, stretch: float) -> Self:
        """Takes the `chosen` points, (shapes, count), and stretches, rescales and jitters them."""
        factors = 1 + stretch * (2 * torch.rand_like(self.spread) - 1)
        view = take(self.points, chosen) * factors[:, None]
        if self.pose == "aligned":  # In a frame, channels count from the whole shape's planes of symmetry.
            view -= view.mean(1, keepdim=True)
        view /= view.norm(dim=2).amax(1).clamp(min=1e-6)[:, None, None]
        normals, measured = F.normalize(take(self.normals, chosen) / factors[:, None], dim=2), None
        if self.measured is not None:
            normals, measured = _roughened(normals, take(self.measured, chosen))
        return replace(
            self,
            points=view + JITTER * torch.randn_like(view),
            normals=normals,
            spread=self.spread + factors.log(),
            skew=self.skew + SKEW_NOISE * torch.randn_like(self.skew),
            measured=measured,
            pictures=None if self.pictures is None else _blended(self.pictures),
        )

    def channels(self) -> Tensor:
        """Returns the encoder's inputs, (shapes, points, channels). The measured ones come last."""
        if self.measured is None:
            return self._in_frame()
        facing = [self.normals.square()] if self.pose == "aligned" else []
        return torch.cat([self._in_frame(), *facing, self.measured], 2)

    def _in_frame(self) -> Tensor:
        """Returns channels that ignore the signs and order of a frame's axes.

        The longest, middle and shortest axis each give three channels.
        They are a point's distance along the axis, its position towards the shape's tail,
        and how far its normal faces along the axis.
        The last channel is the distance from the centre to the point's tangent plane.
        Tied axes are blended as sums of squares, so a round part may sit at any angle about its own axis.
        """
        if self.pose == "aligned":
            return self.points
        with torch.autocast(self.points.device.type, enabled=False):
            longest, shortest = (self.spread / TIE).softmax(1), (-self.spread / TIE).softmax(1)
            middle = (1 - longest - shortest).clamp(min=0)
            ranks = torch.stack([longest, middle, shortest], 2)  # (shapes, axis, rank)
            sides = torch.tanh(self.skew / SYMMETRIC)[:, :, None] * ranks
            distances = (self.points.square() @ ranks).clamp(min=1e-20).sqrt()  # The root has no slope at 0.
            plane = (self.points * self.normals).sum(2, keepdim=True).abs()
            return torch.cat([distances, self.points @ sides, self.normals.square() @ ranks, plane], 2)


def _roughened(normals: Tensor, measured: Tensor) -> tuple[Tensor, Tensor]:
    """Makes half of the views look more or less like a scan, where some normals and channels are wrong."""
    roughness = (2 * torch.rand_like(normals[:, :1, :1]) - 1).clamp(min=0)
    is_wrong = torch.rand_like(normals[..., :1]) < WRONG_POINTS * roughness
    normals = normals + (NORMAL_NOISE * roughness + WRONG_NORMAL * is_wrong) * torch.randn_like(normals)
    # A wrong point takes some of its channels from another shape.
    measured = torch.where(is_wrong & (torch.rand_like(measured) < 0.5), measured.roll(1, 0), measured)
    return F.normalize(normals, dim=2), measured + MEASURED_NOISE * torch.randn_like(measured[:, :1])


def _blended(pictures: Tensor) -> Tensor:
    """Mixes each shape's views at random, mostly in favour of one."""
    return (2 * torch.randn_like(pictures[:, None, :, 0])).softmax(2) @ pictures


def canonical_frames(points: np.ndarray, normals: np.ndarray, pose: Pose, up: Axis) -> np.ndarray:
    """Returns the rotations, (shapes, 3, 3), that `pose` allows to bring clouds into a canonical pose."""
    if pose == "aligned":
        return np.tile(np.eye(3, dtype=np.float32), (len(points), 1, 1))
    return frames(points, normals, "xyz".index(up) if pose == "upright" else None)


def _posed(points: Tensor, normals: Tensor, pose: Pose, up: Axis) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns the points and normals in their canonical frames, and each shape's spread and skew."""
    frame = points.new_tensor(canonical_frames(points.numpy(force=True), normals.numpy(force=True), pose, up))
    rotated, rotated_normals = points @ frame, normals @ frame
    deviation = (rotated.square().mean(1) + 1e-4).sqrt()
    spread, standard = deviation.log(), rotated / deviation[:, None]
    if pose == "upright":
        spread[:, 2] = -PINNED
    # Summed over tied axes, the third moments form a vector, which is zero for a part of three equal arms.
    tied = torch.exp(-((spread[:, :, None] - spread[:, None]) / TIE).square())
    skew = (standard.mT @ standard.square() * tied).sum(2) / rotated.shape[1]
    if pose == "upright":
        skew[:, 2] = PINNED
    return rotated, rotated_normals, spread, skew
