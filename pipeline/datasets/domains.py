"""What kind of shapes a data set holds, which decides what an encoder can convolve on."""

import numpy as np

from pipeline.datasets.dataset import Dataset

LOOKED_AT = 48
# Of a collection of soups, a third may well happen to be in one piece.
MOST = 0.75
# The median `squareness` of collections is 0.04 for bodies and animals, and over 0.7 for parts and furniture.
MACHINED = 1 / 3
NORMALS, ANGLE = 256, 0.01


def are_machined(dataset: Dataset, rows: np.ndarray) -> bool:
    """Says whether most of these shapes are made of planes and cylinders."""
    machined = squareness(dataset.clouds(_sample(rows))[1]) > MACHINED
    return bool(2 * machined.sum() > len(machined))


def squareness(normals: np.ndarray) -> np.ndarray:
    """Returns the largest share of each shape's area that faces along or across one direction.

    All of an extruded part does, and most of a turned one, however it is posed or triangulated.
    """
    cosines = np.abs(normals[:, :NORMALS] @ normals[:, :NORMALS].mT)
    return ((cosines > np.cos(ANGLE)) | (cosines < np.sin(ANGLE))).mean(2).max(1)


def mostly(dataset: Dataset, rows: np.ndarray, *kinds: str) -> bool:
    """Says whether most shapes are of these kinds: a `mesh` in one piece, a `soup`, or a `cloud`."""
    from pipeline.geometry.operators.meshing import main_piece

    if not dataset.has_surfaces:
        return False
    sample = _sample(rows)
    found = (
        "cloud" if one.is_cloud else "mesh" if main_piece(one) else "soup" for one in dataset.surfaces(sample)
    )
    return sum(kind in kinds for kind in found) >= MOST * len(sample)


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // LOOKED_AT + 1]
