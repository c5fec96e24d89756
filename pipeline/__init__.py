"""Descriptors of 3D shapes, learned without labels by deep clustering.

Names are imported on first use, so that importing any part of the package brings in neither torch nor faiss.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.api import load_model, open_run, prepare, train
    from pipeline.correspondence.maps import Correspondence
    from pipeline.describer import CriticalPoints, Describer, PointDescriptors
    from pipeline.errors import UserError
    from pipeline.geometry.types import Geometry
    from pipeline.models.encoders.clouds import Clouds
    from pipeline.models.encoders.encoder import Encoder
    from pipeline.models.tensors import CloudEncoder
    from pipeline.retrieval.adding import Addition, add
    from pipeline.retrieval.attaching import attach_attributes
    from pipeline.retrieval.attributes import Attachment
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.duplicates import Pair
    from pipeline.retrieval.partial.results import PartialMatch, PartialResult
    from pipeline.retrieval.removing import remove
    from pipeline.retrieval.search import Match, Result
    from pipeline.retrieval.syncing import Changes, sync
    from pipeline.training.losses import info_nce, proto_nce

__all__ = [
    "Addition",
    "Attachment",
    "Changes",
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
    "PartialMatch",
    "PartialResult",
    "PointDescriptors",
    "Result",
    "UserError",
    "add",
    "attach_attributes",
    "info_nce",
    "load_model",
    "open_run",
    "prepare",
    "proto_nce",
    "remove",
    "sync",
    "train",
]

_HOMES = {
    "api": ("load_model", "open_run", "prepare", "train"),
    "models.encoders.clouds": ("Clouds",),
    "models.encoders.encoder": ("Encoder",),
    "models.tensors": ("CloudEncoder",),
    "training.losses": ("info_nce", "proto_nce"),
    "retrieval.adding": ("Addition", "add"),
    "retrieval.attaching": ("attach_attributes",),
    "retrieval.attributes": ("Attachment",),
    "retrieval.removing": ("remove",),
    "retrieval.syncing": ("Changes", "sync"),
    "retrieval.collection": ("Collection",),
    "correspondence.maps": ("Correspondence",),
    "describer": ("CriticalPoints", "Describer", "PointDescriptors"),
    "retrieval.duplicates": ("Pair",),
    "retrieval.partial.results": ("PartialMatch", "PartialResult"),
    "retrieval.search": ("Match", "Result"),
    "errors": ("UserError",),
    "geometry.types": ("Geometry",),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
