"""What an encoder convolves on, where the settings leave that to the data."""

import numpy as np

from pipeline.config import Domain, MethodSettings
from pipeline.errors import UserError
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators import OPERATORS

LOOKED_AT = 48
# Of a collection of soups, a third may well happen to be in one piece.
MOST = 0.75
# The median `squareness` of collections is 0.04 for bodies and animals, and over 0.7 for parts and furniture.
MACHINED = 1 / 3
NORMALS, ANGLE = 256, 0.01


def with_domain(
    settings: MethodSettings, dataset: Dataset, rows: np.ndarray, all_bend: bool = False
) -> MethodSettings:
    """`rows` are the shapes to train on. With `all_bend`, machined ones are not taken to be rigid."""
    if settings.recipe == "correspondence":
        return _for_matching(settings, dataset)
    if dataset.holds_graphs:
        return on_graphs(settings)
    if settings.domain == "graph":
        raise UserError(f"domain=graph needs graphs, and {dataset.location} holds 3D shapes.")
    if settings.domain == "surface" and not _reads_surfaces(settings):
        raise UserError(f"domain={settings.domain} needs encoder=monet or encoder=diffusion.")
    domain = settings.domain or _suited(settings, dataset, rows, all_bend)
    return MethodSettings.within(settings).model_copy(update={"domain": domain})


def on_graphs(settings: MethodSettings) -> MethodSettings:
    return _fixed(settings, {"encoder": "monet", "domain": "graph"}, "read graphs")


def _fixed(settings: MethodSettings, only: dict[str, str], purpose: str) -> MethodSettings:
    for key in sorted(settings.model_fields_set & only.keys()):
        if (value := getattr(settings, key)) not in (None, only[key]):
            raise UserError(f"{key}={value} cannot {purpose}: leave it unset, or give {key}={only[key]}.")
    return MethodSettings.within(settings).model_copy(update=only)


def _for_matching(settings: MethodSettings, dataset: Dataset) -> MethodSettings:
    if dataset.holds_graphs:
        raise UserError(f"recipe=correspondence matches 3D shapes, and {dataset.location} holds graphs.")
    return _fixed(settings, {"encoder": "diffusion", "domain": "surface"}, "match points")


def require_domain(settings: MethodSettings, are_graphs: bool) -> None:
    """Of shapes that a trained model is to describe."""
    if are_graphs != (settings.domain == "graph"):
        known, given = ("3D shapes", "a graph") if are_graphs else ("graphs", "a 3D shape")
        raise UserError(f"The model was trained on {known}, and cannot describe {given}.")


def _reads_surfaces(settings: MethodSettings) -> bool:
    return (settings.encoder, "surface") in OPERATORS


def _suited(settings: MethodSettings, dataset: Dataset, rows: np.ndarray, all_bend: bool) -> Domain:
    # A surface knows nothing of its pose, so where that is to count, the points in space are needed.
    if not _reads_surfaces(settings) or settings.pose != "any":
        return "cloud"
    # Machined shapes are rigid: along the surface, a bent bracket is a flat plate.
    machined = squareness(dataset.clouds(_sample(rows))[1]) > MACHINED
    if 2 * machined.sum() > len(machined) and not all_bend:
        return "cloud"
    # A scan has a spectrum, but too few points for geodesics.
    kinds = ("mesh", "cloud") if settings.encoder == "diffusion" else ("mesh",)
    return "surface" if mostly(dataset, rows, *kinds) else "cloud"


def squareness(normals: np.ndarray) -> np.ndarray:
    """The largest share of each shape's area that faces exactly along or across one direction.

    All of an extruded part does, and most of a turned one, however it is posed or triangulated.
    """
    cosines = np.abs(normals[:, :NORMALS] @ normals[:, :NORMALS].mT)
    return ((cosines > np.cos(ANGLE)) | (cosines < np.sin(ANGLE))).mean(2).max(1)


def mostly(dataset: Dataset, rows: np.ndarray, *kinds: str) -> bool:
    """Whether these shapes are of those kinds: a `mesh` in one piece, a `soup` of several, or a `cloud`."""
    from pipeline.shapes.operators.meshing import main_piece

    if not dataset.has_surfaces:
        return False
    sample = _sample(rows)
    found = (
        "cloud" if one.is_cloud else "mesh" if main_piece(one) else "soup" for one in dataset.surfaces(sample)
    )
    return sum(kind in kinds for kind in found) >= MOST * len(sample)


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // LOOKED_AT + 1]
