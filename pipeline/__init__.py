"""Descriptors of 3D shapes, learned without labels by deep clustering.

Names are imported on first use, so that importing any part of the package brings in neither torch nor faiss.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.api import load_model, open_run, prepare, train
    from pipeline.descriptors.adding import Addition, add
    from pipeline.descriptors.collection import Collection
    from pipeline.descriptors.correspondence import Correspondence
    from pipeline.descriptors.describer import CriticalPoints, Describer, PointDescriptors
    from pipeline.descriptors.duplicates import Pair
    from pipeline.descriptors.search import Match, Result
    from pipeline.encoders.clouds import Clouds
    from pipeline.encoders.encoder import Encoder
    from pipeline.encoders.tensors import CloudEncoder
    from pipeline.errors import UserError
    from pipeline.shapes.geometry import Geometry
    from pipeline.training.losses import info_nce, proto_nce

__all__ = [
    "Addition",
    "CloudEncoder",
    "Clouds",
    "Collection",
    "Correspondence",
    "CriticalPoints",
    "Describer",
    "Encoder",
    "Geometry",
    "Match",
    "Pair",
    "PointDescriptors",
    "Result",
    "UserError",
    "add",
    "info_nce",
    "load_model",
    "open_run",
    "prepare",
    "proto_nce",
    "train",
]

_HOMES = {
    "api": ("load_model", "open_run", "prepare", "train"),
    "encoders.clouds": ("Clouds",),
    "encoders.encoder": ("Encoder",),
    "encoders.tensors": ("CloudEncoder",),
    "training.losses": ("info_nce", "proto_nce"),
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
