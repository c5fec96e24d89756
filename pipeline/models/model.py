"""A model with everything needed to describe a new shape as the training data was described."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pipeline.config import MethodSettings, PrepareSettings
from pipeline.errors import UserError
from pipeline.geometry.modality import modality_of, modality_of_domain
from pipeline.geometry.operators import Shapes
from pipeline.geometry.sampling import Sample
from pipeline.geometry.types import Geometry
from pipeline.models.atlas import Atlas
from pipeline.models.encoders.batch import Batch
from pipeline.models.encoders.clouds import Clouds, canonical_frames
from pipeline.models.grids import grids_of
from pipeline.models.network import Network
from pipeline.models.readout import WIDTH, Readout
from pipeline.models.record import WEIGHTS, ModelRecord
from pipeline.models.settings import Resolved
from pipeline.storage import Location, PathLike

POINTS_AT_ONCE = 1 << 17


class Features(NamedTuple):
    pooled: Tensor
    head: Tensor
    fixed: Tensor  # No columns, unless the descriptor includes pictures or faces.
    grids: Tensor  # No columns, unless the model has an atlas.


class Model(nn.Module):
    """Always in float32, so that machines agree."""

    def __init__(self, settings: MethodSettings, preprocessing: PrepareSettings) -> None:
        super().__init__()
        self.settings, self.preprocessing = Resolved.of(settings), preprocessing
        self.network, self.operators = Network(self.settings), self.settings.operators
        self.modality = modality_of_domain(self.settings.domain)
        self.readout = Readout(self.network.pooled_width, self.network.head_width, self.settings)
        self.atlas = Atlas(self.settings) if self.settings.atlas else None
        self.centroids = np.empty((0, WIDTH), np.float32)
        self.eval()

    @classmethod
    def load(cls, path: PathLike) -> Model:
        location = Location.of(path)
        record = ModelRecord.read(location)
        model = cls(record.settings, record.preprocessing)
        model.load_weights((location / WEIGHTS).read_bytes(), str(location / WEIGHTS))
        return model

    def load_weights(self, content: bytes, origin: str, only_network: bool = False) -> None:
        """Loads weights from the content of a model's safetensors file."""
        try:
            weights = safetensors.torch.load(content)
            self.centroids = weights.pop("centroids").numpy()
            if only_network:
                weights = self.state_dict() | {
                    name: weights[name] for name in self.network.state_dict(prefix="network.")
                }
            self.load_state_dict(weights)
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise UserError(f"{origin} is damaged, or belongs to another model: {error}") from None

    def save(self, path: PathLike) -> None:
        location = Location.of(path)
        weights = {**self.state_dict(), "centroids": torch.tensor(self.centroids)}
        (location / WEIGHTS).write_bytes(safetensors.torch.save(weights))
        ModelRecord(self.settings, self.preprocessing).write(location)

    @property
    def device(self) -> torch.device:
        return self.readout.mean.device

    def shape_of(self, geometry: Geometry, drawn: Sample, settings: PrepareSettings | None = None) -> Shapes:
        """Returns the model's input for one shape. Give `settings` if it was sampled with other ones."""
        self.modality.require(modality_of(geometry))
        return self.modality.model_input(geometry, drawn, settings or self.preprocessing, self.operators)

    def describe(self, shapes: Shapes) -> np.ndarray:
        """Returns (shapes, 256) descriptors of unit length."""
        return self.descriptors(self.features(shapes))

    def groups_of(self, descriptors: np.ndarray) -> np.ndarray:
        """Returns the number of each descriptor's nearest centroid."""
        return (descriptors @ self.centroids.T).argmax(axis=1)

    def descriptors(self, features: Features) -> np.ndarray:
        encoded = self.readout(features.pooled, features.head, features.fixed)
        return (self.atlas(encoded, features.grids) if self.atlas else encoded).cpu().numpy()

    @torch.no_grad()
    def features(self, shapes: Shapes) -> Features:
        return Features(*map(torch.cat, zip(*map(self._features, self._parts(shapes)))))

    def parted(self, joined: Tensor) -> Features:
        """Splits features that were joined into one row for each shape."""
        widths = self.network.pooled_width, self.network.head_width, sum(self.readout.fixed_widths)
        return Features(*joined.tensor_split(list(accumulate(widths)), 1))

    def _features(self, shapes: Shapes) -> Features:
        batch = self.batch(shapes).first_points(self.settings.points)
        (pooled, head), fixed = self.network(batch), self.readout.fixed_features(shapes)
        if self.atlas is None:
            return Features(pooled, head, fixed, pooled[:, :0])
        if self.settings.measured:  # Only some of the points are, and a grid is steadier with all.
            batch = Clouds.bare(shapes, self.settings).to(self.device).first_points(self.settings.points)
        assert isinstance(batch, Clouds)
        return Features(pooled, head, fixed, grids_of(batch.points, batch.normals, self.settings))

    def batches(self, shapes: Shapes) -> Iterator[Batch]:
        return (self.batch(part).first_points(self.settings.points) for part in self._parts(shapes))

    def _parts(self, shapes: Shapes) -> Iterator[Shapes]:
        self.modality.require(modality_of(shapes))
        step = max(1, POINTS_AT_ONCE // shapes.largest)
        return (shapes[at : at + step] for at in range(0, len(shapes), step))

    def batch(self, shapes: Shapes) -> Batch:
        return self.network.encoder.reads.of(shapes, self.settings).to(self.device)

    @torch.no_grad()
    def local(self, shape: Shapes) -> tuple[np.ndarray, np.ndarray]:
        """Returns which of one shape's points are described, and their (points, 128) descriptors."""
        batch, encoder = self.batch(shape), self.network.encoder
        descriptors, nodes = encoder.local(batch).flatten(0, -2).cpu().numpy(), encoder.nodes(batch)
        return np.arange(len(descriptors)) if nodes is None else nodes[0].cpu().numpy(), descriptors

    def critical_points(self, shape: Shapes) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of one shape's points that hold a maximum, and its (3, 3) canonical frame."""
        argmax = self.network.encoder.critical_points(next(self.batches(shape))).unique().cpu().numpy()
        pose = self.settings.pose if self.modality.has_points else "aligned"
        return argmax, canonical_frames(shape.points, shape.normals, pose, self.settings.up)[0]
