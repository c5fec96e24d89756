"""What an encoder convolves on, where the settings leave that to the data."""

from collections import Counter

import numpy as np

from pipeline.config import Domain, MethodSettings
from pipeline.errors import UserError
from pipeline.shapes.dataset import Dataset

LOOKED_AT = 48
# Of a collection of soups, a third may well happen to be in one piece.
MOST = 0.75


def with_domain(settings: MethodSettings, dataset: Dataset, rows: np.ndarray) -> MethodSettings:
    """`rows` are the shapes to train on."""
    if settings.encoder == "pointnet" and settings.domain not in (None, "cloud"):
        raise UserError(f"domain={settings.domain} needs encoder=monet or encoder=diffusion.")
    domain = settings.domain or _suited(settings, dataset, rows)
    return MethodSettings.within(settings).model_copy(update={"domain": domain})


def _suited(settings: MethodSettings, dataset: Dataset, rows: np.ndarray) -> Domain:
    # A surface knows nothing of its pose, so where that is to count, the points in space are needed.
    if settings.encoder == "pointnet" or settings.pose != "any":
        return "cloud"
    sample = rows[:: len(rows) // LOOKED_AT + 1]
    kinds = _kinds(dataset, sample)
    # A scan has a spectrum, but too few points for geodesics.
    suitable = kinds["mesh"] + kinds["cloud"] * (settings.encoder == "diffusion")
    return "surface" if suitable >= MOST * len(sample) else "cloud"


def _kinds(dataset: Dataset, rows: np.ndarray) -> Counter[str]:
    from pipeline.shapes.operators.meshing import main_piece

    if not dataset.has_surfaces:
        return Counter()
    return Counter(
        "cloud" if surface.is_cloud else "mesh" if main_piece(surface) else "soup"
        for surface in dataset.surfaces(rows)
    )
