"""A pretrained image model describes renders of a shape. Importing this module does not import torch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pipeline.config import Axis, Pose
from pipeline.errors import UserError
from pipeline.geometry.operators import Arrays, Operator
from pipeline.geometry.types import Geometry
from pipeline.storage import Location

FILES = ["config.json", "model.safetensors"]
# Of a picture's features: the class token, and the mean of the patches' tokens.
TOKEN_WIDTH = 384
PICTURE_WIDTH = 2 * TOKEN_WIDTH
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Pictures:
    """The solver of the operator that holds the image model's features, (views, PICTURE_WIDTH)."""

    image_model: str
    digest: str
    pose: Pose
    up: Axis

    @property
    def operator(self) -> Operator:
        cameras = self.pose if self.pose == "any" else f"{self.pose}_{self.up}"
        return Operator(f"pictures-1-{cameras}-{self.digest}", self, may_crash=False, uses_gpu=True)

    def __call__(self, surface: Geometry, cloud: Geometry) -> Arrays:
        from pipeline.geometry.renders import renders

        pictures = renders(surface, cloud, self.pose, self.up)
        return {"pictures": features(_loaded(self.image_model, self.digest), pictures).astype(np.float16)}


def checked_digest(image_model: str, expected: str | None) -> str:
    """Identifies the weights, so that stored features and descriptors are never mixed with another's."""
    config, weights = (Location.of(folder_of(image_model) / file) for file in FILES)
    if not config.read_record().items() >= {"model_type": "dinov2", "hidden_size": TOKEN_WIDTH}.items():
        raise UserError(f"image_model={image_model} must be a DINOv2 of the size `small`.")
    digest = xxhash.xxh3_64_hexdigest(weights.read_bytes())
    if expected not in (None, digest):
        raise UserError(f"The weights of {image_model} have the digest {digest}, but {expected} is needed.")
    return digest


@cache
def folder_of(image_model: str) -> Path:
    """Returns the folder itself, or else the hub's cached copy, which is downloaded if there is none."""
    if find_spec("transformers") is None:
        raise UserError('Pictures need the extra `views`: pip install "shapecluster[views]".')
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    folder = Path(image_model)
    try:
        if not folder.is_dir():
            is_cached = all(isinstance(try_to_load_from_cache(image_model, file), str) for file in FILES)
            folder = Path(snapshot_download(image_model, allow_patterns=FILES, local_files_only=is_cached))
        if lacking := [file for file in FILES if not (folder / file).exists()]:
            raise FileNotFoundError(f"{folder} has no {lacking[0]}")
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise UserError(
            f"Cannot get the image model {image_model}: {cause}. Where Hugging Face can be reached, run "
            "`hf download facebook/dinov2-small --local-dir dinov2-small`. Bring that folder here, and give "
            "image_model=FOLDER. The default settings need no model."
        ) from None
    return folder


def features(network: Any, pictures: np.ndarray) -> np.ndarray:
    """Describes grey pictures, (views, side, side)."""
    import torch

    mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[..., None, None]
    with torch.inference_mode():
        pixels = (torch.from_numpy(pictures)[:, None] - mean) / deviation
        tokens = network(pixels.to(network.device, network.dtype)).last_hidden_state.float()
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).cpu().numpy()


@cache
def _loaded(image_model: str, digest: str) -> Any:
    checked_digest(image_model, digest)
    import torch
    from transformers import Dinov2Model
    from transformers.utils import logging

    from pipeline.geometry.renders import SIDE
    from pipeline.models.precision import has_bf16

    logging.disable_progress_bar()
    network = Dinov2Model.from_pretrained(folder_of(image_model), local_files_only=True).eval()
    # Resizing the position embeddings would otherwise be repeated for every shape.
    embeddings, patches = network.embeddings, (SIDE // network.config.patch_size) ** 2
    positions = embeddings.interpolate_pos_encoding(torch.empty(1, 1 + patches, TOKEN_WIDTH), SIDE, SIDE)
    embeddings.position_embeddings = torch.nn.Parameter(positions.detach())
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return network.to(device, torch.bfloat16 if has_bf16(device) else torch.float32)
