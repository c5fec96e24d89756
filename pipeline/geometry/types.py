"""A surface, a cloud or a graph, as a file gives it."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Graph:
    """Undirected, without loops. In both tables the first column is a label, and the rest attributes."""

    edges: np.ndarray  # (m, 2) int32: each once, the lower node first, in ascending order
    node_table: np.ndarray  # (n, 1 + attributes) float32
    edge_table: np.ndarray  # (m, 1 + attributes) float32

    def __len__(self) -> int:
        return len(self.node_table)


@dataclass(frozen=True)
class Body:
    """A solid or sheet of a CAD file, or a mesh in a scene. A part used four times gives four bodies."""

    name: str
    placement: np.ndarray  # (4, 4), from the body's own axes to the file's, in the file's unit
    vertices: range  # which of the geometry's vertices are this body's


@dataclass(frozen=True)
class Geometry:
    vertices: np.ndarray  # (n, 3), in the file's own order, axes and unit
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))  # none: a cloud
    normals: np.ndarray | None = None  # (n, 3), of a cloud that has them
    unit_mm: float | None = None  # millimetres in one unit, where it is known
    graph: Graph | None = None  # of which the vertices are only a drawing
    kept: np.ndarray | None = None  # a mask of the file's rows, if a cloud lost those that are not points
    bodies: tuple[Body, ...] = ()  # those that the file declares, in the order of their vertices

    @property
    def is_cloud(self) -> bool:
        return len(self.faces) == 0

    def used_vertices(self) -> np.ndarray:
        """Returns a mask of the vertices in use. One that no face uses may lie far from the shape."""
        used = np.full(len(self.vertices), self.is_cloud)
        used[self.faces.ravel()] = True
        return used

    def mesh_of(self, body: Body) -> "Geometry":
        """Returns the mesh of one body, where it lies in this geometry."""
        start, stop = body.vertices.start, body.vertices.stop
        faces = self.faces[(start <= self.faces[:, 0]) & (self.faces[:, 0] < stop)]
        return Geometry(self.vertices[start:stop], faces - start, unit_mm=self.unit_mm)
