"""A model with everything needed to describe a new shape as the training data was described."""

from __future__ import annotations

import os

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pipeline.config import MethodSettings, PrepareSettings
from pipeline.descriptors.readout import WIDTH, Readout
from pipeline.encoders.batch import Batch, canonical_frames, channels, posed
from pipeline.encoders.network import Network
from pipeline.errors import UserError, require_format
from pipeline.storage import Location

FORMAT = 1
RECORD = "model.json"
WEIGHTS = "weights.safetensors"
POINTS_AT_ONCE = 1 << 17


class Model(nn.Module):
    """Takes clouds as `shapes.sampling` makes them. Always in float32, so that machines agree."""

    def __init__(self, settings: MethodSettings, preprocessing: PrepareSettings) -> None:
        super().__init__()
        self.settings, self.preprocessing = settings, preprocessing
        self.network = Network(settings)
        self.readout = Readout(self.network.encoder.width, self.network.head_width)
        self.centroids = np.empty((0, WIDTH), np.float32)
        self.eval()

    @classmethod
    def load(cls, place: str | os.PathLike[str] | Location) -> Model:
        location = Location.of(place)
        if not (location / RECORD).exists():
            raise UserError(f"{location} is not a model's folder: it has no {RECORD}.")
        record = (location / RECORD).read_json()
        require_format(record.get("format"), FORMAT, f"The model in {location}")
        model = cls(
            MethodSettings.checked(record["settings"]), PrepareSettings.checked(record["preprocessing"])
        )
        try:
            weights = safetensors.torch.load((location / WEIGHTS).read_bytes())
            model.centroids = weights.pop("centroids").numpy()
            model.load_state_dict(weights)
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise UserError(
                f"{location / WEIGHTS} is damaged, or belongs to another model: {error}"
            ) from None
        return model

    def save(self, place: str | os.PathLike[str] | Location) -> None:
        location = Location.of(place)
        weights = {**self.state_dict(), "centroids": torch.tensor(self.centroids)}
        (location / WEIGHTS).write_bytes(safetensors.torch.save(weights))
        settings, preprocessing = self.settings.model_dump(), self.preprocessing.model_dump()
        (location / RECORD).write_json(
            {"format": FORMAT, "settings": settings, "preprocessing": preprocessing}
        )

    @property
    def device(self) -> torch.device:
        return self.readout.mean.device

    def describe(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """(shapes, 256) unit rows, from (shapes, points, 3) arrays."""
        return self.readout(*self.features(points, normals)).cpu().numpy()

    @torch.no_grad()
    def features(self, points: np.ndarray, normals: np.ndarray) -> tuple[Tensor, Tensor]:
        """The pooled features and the head's."""
        step = max(1, POINTS_AT_ONCE // points.shape[1])
        parts = [
            self.network(self.posed(points[at : at + step], normals[at : at + step]))
            for at in range(0, len(points), step)
        ]
        return torch.cat([pooled for pooled, _ in parts]), torch.cat([head for _, head in parts])

    def posed(self, points: np.ndarray, normals: np.ndarray, every_point: bool = False) -> Batch:
        batch = posed(points, normals, self.settings.pose, self.settings.up)
        return batch.first_points(None if every_point else self.settings.points).to(self.device)

    def local(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """(points, 128) for one shape."""
        inputs = channels(self.posed(points[None], normals[None], every_point=True), self.settings.pose)
        return self.network.encoder.local(inputs)[0].cpu().numpy()

    def critical_points(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of one shape's points hold a maximum, and its frame."""
        inputs = channels(self.posed(points[None], normals[None]), self.settings.pose)
        holders = self.network.encoder.critical_points(inputs).unique().cpu().numpy()
        return holders, canonical_frames(points[None], normals[None], self.settings.pose, self.settings.up)[0]
