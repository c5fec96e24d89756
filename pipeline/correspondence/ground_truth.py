"""True correspondences: FAUST's `.vts` files, or the vertex order of meshes that share a triangulation."""

import posixpath
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np
from scipy.sparse.csgraph import dijkstra

from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.formats.readers.text import plain
from pipeline.geometry.operators.meshing import adjacency, link_lengths
from pipeline.geometry.triangles import face_areas, welding
from pipeline.geometry.types import Geometry

DISTANCES_AT_ONCE = 1 << 23


def true_vertices(dataset: Dataset, shapes: dict[int, Geometry]) -> dict[int, np.ndarray]:
    """Returns vertex indices that match one for one, for as many of these rows as can be compared."""
    files = defaultdict(list)
    for id, content in dataset.sidecars().items():
        if id.lower().endswith(".vts"):
            files[PurePosixPath(id).stem].append((id, content))
    listed: dict[tuple[PurePosixPath, int], dict[int, np.ndarray]] = defaultdict(dict)
    registered: dict[bytes, dict[int, np.ndarray]] = defaultdict(dict)
    for row, shape in shapes.items():
        id, count = dataset.catalogue["id"][row].as_py(), len(shape.vertices)
        if not shape.is_cloud and (named := files.get(PurePosixPath(id).stem)):
            name, content = max(named, key=lambda file: len(posixpath.commonpath([file[0], id])))
            vertices = _read_vts(name, content, count)
            listed[PurePosixPath(name).parent, len(vertices)][row] = vertices
        elif shape.faces.size > count:  # All STL files of one length have the same faces.
            registered[shape.faces.tobytes()][row] = np.unique(shape.faces)
    most: dict[int, np.ndarray] = max((listed or registered).values(), key=len, default={})
    if listed and len(most) < sum(map(len, listed.values())) and len({key[0] for key in listed}) == 1:
        raise UserError("the .vts files differ in length, so their lines cannot match one for one")
    return most if len(most) > 1 else {}


def _read_vts(name: str, content: bytes, count: int) -> np.ndarray:
    try:
        numbers = np.array(plain(content).split(), np.float64)
    except ValueError:
        numbers = np.empty(0)
    if not (len(numbers) and np.isin(numbers, np.arange(1, count + 1)).all()):
        raise UserError(f"{name} must hold vertex numbers from 1 to {count:,}, one a line")
    return numbers.astype(np.int64) - 1


def geodesic_errors(mesh: Geometry, true: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Returns the geodesic distances from `true`, (points,), to `found`, (maps, points).

    They are shortest paths along the edges of the mesh, scaled to unit area.
    """
    welded, area = welding(mesh.vertices), face_areas(mesh.vertices, mesh.faces).sum()
    edges = link_lengths(adjacency(welded[mesh.faces], len(welded)), mesh.vertices / np.sqrt(area))
    errors, step = np.empty(found.shape), DISTANCES_AT_ONCE // len(welded) + 1
    for start in range(0, len(true), step):
        distances = dijkstra(edges, indices=welded[true[start : start + step]])
        part = distances[np.arange(len(distances)), welded[found[:, start : start + step]]]
        # A vertex on another piece counts as the farthest that can be reached.
        errors[:, start : start + step] = np.minimum(part, distances.max(where=distances < np.inf, initial=0))
    return errors
