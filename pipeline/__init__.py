"""Descriptors of 3D shapes, learned without labels by deep clustering.

Names are imported on first use, so that importing any part of the package brings in neither torch nor faiss.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.api import load_model, open_run
    from pipeline.descriptors.adding import Addition, add
    from pipeline.descriptors.collection import Collection
    from pipeline.descriptors.correspondence import Correspondence
    from pipeline.descriptors.describer import CriticalPoints, Describer, PointDescriptors
    from pipeline.descriptors.duplicates import Pair
    from pipeline.descriptors.search import Match, Result
    from pipeline.errors import UserError
    from pipeline.shapes.geometry import Geometry

__all__ = [
    "Addition",
    "Collection",
    "Correspondence",
    "CriticalPoints",
    "Describer",
    "Geometry",
    "Match",
    "Pair",
    "PointDescriptors",
    "Result",
    "UserError",
    "add",
    "load_model",
    "open_run",
]

_HOMES = {
    "api": ("load_model", "open_run"),
    "descriptors.adding": ("Addition", "add"),
    "descriptors.collection": ("Collection",),
    "descriptors.correspondence": ("Correspondence",),
    "descriptors.describer": ("CriticalPoints", "Describer", "PointDescriptors"),
    "descriptors.duplicates": ("Pair",),
    "descriptors.search": ("Match", "Result"),
    "errors": ("UserError",),
    "shapes.geometry": ("Geometry",),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
