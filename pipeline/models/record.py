"""Reads and writes `model.json`, without importing torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pipeline.config import PrepareSettings
from pipeline.errors import UserError, require_format
from pipeline.models.settings import Resolved
from pipeline.storage import DamagedFile, Location

FORMAT = 3
RECORD = "model.json"
WEIGHTS = "weights.safetensors"
# Formats 1 and 2 did not store these, which were constants of the code. They must never change.
CONSTANTS_OF_FORMAT_2 = {
    "measured": False,
    "pictures": 0,
    "faces": 0,
    "image_model": "facebook/dinov2-small",
    "teachers": False,
    "grid_teacher": 0,
    "bag_teacher": 0,
    "face_teacher": 0,
    "picture_teacher": 0,
    "hidden_width": 64,
    "pooled_width": 1024,
    "weight_decay": 0.05,
    "learning_rate": 0.005,
    "cluster_weight": 1,
    "contrast_weight": 0.2,
    "atlas_neighbours": 16,
    "atlas_weight": 1.5,
    "atlas_outline": 1,
    "atlas_encoder_share": 0.07,
    "atlas_hubness": 0.5,
    "atlas_diffusion": 0.8,
    "atlas_fade": 0.4,
    "atlas_noise": 0.01,
    "grid_cells": 6,
    "grid_blur": 0.45,
    "grid_stretch": 0.7,
    "grid_outliers": 0.002,
}
HEADS_OF_FORMAT_2 = {
    "prototypes": (1024, 128, 0.25),
    "deepcluster": (512, 256, 1),
    "correspondence": (1024, 128, 0.05),
}
VIEW_POINTS_OF_FORMAT_2 = {("pointnet", "cloud"): 160, ("monet", "cloud"): 256, ("monet", "surface"): 32}


@dataclass(frozen=True)
class ModelRecord:
    settings: Resolved
    preprocessing: PrepareSettings

    @classmethod
    def read(cls, folder: Location) -> ModelRecord:
        if not (folder / RECORD).exists():
            raise UserError(f"{folder} is not a model's folder: it has no {RECORD}.")
        stored = (folder / RECORD).read_record()
        require_format(stored.get("format"), FORMAT, f"The model in {folder}")
        try:
            settings, preprocessing = dict(stored["settings"]), dict(stored["preprocessing"])
            if stored["format"] < 3:
                settings = settings_of_format_2(settings, stored.get("landmarks", 0))
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{folder / RECORD} is damaged: {error}") from None
        return cls(Resolved.checked(settings), PrepareSettings.checked(preprocessing))

    def write(self, folder: Location) -> None:
        settings, preprocessing = self.settings.model_dump(), self.preprocessing.model_dump()
        (folder / RECORD).write_json({"format": FORMAT, "settings": settings, "preprocessing": preprocessing})


def settings_of_format_2(stored: dict[str, Any], landmarks: int) -> dict[str, Any]:
    """Resolves the settings as 0.3.0 did. Format 1 differs only in never having an atlas."""
    given = {key: value for key, value in stored.items() if value is not None}
    encoder, domain = given.get("encoder", "pointnet"), given.get("domain", "cloud")
    recipe, on_surface = given.get("recipe", "prototypes"), domain == "surface"
    view_points = given.get("points", VIEW_POINTS_OF_FORMAT_2.get((encoder, domain), 96))
    crop = 1 if on_surface else 0.3 if given.get("pose") == "aligned" or domain == "graph" else 0.5
    usual = {
        "domain": domain,
        "pooling": "mean" if on_surface else "max",
        "view_points": view_points,
        "crop": crop,
    }
    if recipe == "correspondence":
        usual |= {"pooling": "max", "view_points": min(given.get("points", 512), 2048)}
    usual |= dict(zip(("head_hidden_width", "head_width", "temperature"), HEADS_OF_FORMAT_2[recipe]))
    return CONSTANTS_OF_FORMAT_2 | usual | given | {"atlas": landmarks}
