"""What callers may hand over as a shape."""

import os
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.geometry.cleaning import clean
from pipeline.geometry.graphs import graph_shape
from pipeline.geometry.types import Geometry


@runtime_checkable
class Mesh(Protocol):
    """Anything with vertices, and usually faces, such as a `trimesh.Trimesh`."""

    @property
    def vertices(self) -> np.ndarray: ...


Shape = str | os.PathLike[str] | Geometry | Mesh | np.ndarray
Item = TypeVar("Item")


def geometry_of(
    shape: Shape, settings: PrepareSettings, meanwhile: Callable[[], object] | None = None
) -> Geometry:
    """Reads and cleans a shape. An array is a cloud (n x 3, or n x 6 with normals) or m x 2 edges.

    A file is read in a child process, and `meanwhile` runs here during that time.
    """
    if isinstance(shape, str | os.PathLike):
        from pipeline.formats.guard import (
            read_guarded,
        )  # Imports the readers, which a search by id never needs.

        return read_guarded(shape, settings, meanwhile)
    if isinstance(shape, Geometry):
        return clean(shape)
    if isinstance(shape, np.ndarray) and _are_edges(shape):
        nodes, pairs = np.unique(shape, return_inverse=True)
        return graph_shape(pairs.reshape(-1, 2), np.zeros((len(nodes), 1)), np.zeros((len(shape), 1)))
    if isinstance(shape, np.ndarray):
        with_normals = shape.ndim == 2 and shape.shape[1] == 6
        return clean(Geometry(shape[:, :3], normals=shape[:, 3:]) if with_normals else Geometry(shape))
    if not isinstance(shape, Mesh):
        hint = " Give its file's path, or its `to_mesh()`." * hasattr(shape, "to_mesh")
        kind = type(shape).__name__
        raise UserError(f"A shape is a path, a mesh or a NumPy array of points, not {kind}.{hint}")
    return clean(Geometry(np.asarray(shape.vertices), np.asarray(getattr(shape, "faces", ()))))


def _are_edges(array: np.ndarray) -> bool:
    is_table = array.ndim == 2 and array.shape[1] == 2 and len(array) > 0 and array.dtype.kind in "fiu"
    return is_table and bool(np.isfinite(array).all() and (array == array.round()).all())


def as_list(shapes: Shape | Iterable[Item]) -> list[Shape | Item]:
    """Returns a list of shapes, whether one or several were given."""
    if isinstance(shapes, np.ndarray):
        return list(shapes) if shapes.ndim == 3 else [shapes]
    if isinstance(shapes, str | os.PathLike | Geometry | Mesh):
        return [shapes]
    return list(shapes) if isinstance(shapes, Iterable) else [shapes]
