"""What partial search looks in: each shape as a whole, and each distinct body of an assembly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.geometry.bodies import declared_owners, submesh
from pipeline.geometry.polygons import spans
from pipeline.geometry.registration.instances import Part, parts_of
from pipeline.geometry.registration.piece import SAMPLES, diameter_of, sample_mesh
from pipeline.geometry.registration.shared_triangles import Triangles, distinct_words
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.partial.bags import CELLS, bag_of

WHOLE = 0  # The `body` of the region that is the whole shape. Bodies are numbered from 1.
WORDS = 96
SCHEMA = pa.schema(
    {
        "hash": pa.string(),
        "body": pa.int32(),
        "area": pa.float64(),  # In mm². It is 0 in the one row of a shape that has no triangles.
        "diameter": pa.float64(),
        "spreads": pa.list_(pa.float64(), 3),  # In mm, along the principal axes.
        "face_runs": pa.list_(pa.int32()),  # Where each run of a body's face numbers starts and stops.
        "first_faces": pa.list_(pa.int32()),  # One face of each instance.
        "placements": pa.list_(pa.float64()),  # A 4 x 4 matrix in mm from the first instance to each.
        "words": pa.list_(
            pa.uint32()
        ),  # The lowest of its triangles' words, which are a fair sample of them.
        "bag": pa.binary(CELLS),
    }
)


@dataclass(frozen=True)
class Occurrence:
    """One place in a shape where the query lies. Positions are in mm, in the axes of the two files."""

    body: str | None  # The name of the body, if the shape has several and the query lies on one.
    transform: np.ndarray  # (4, 4): lays the query on the shape.
    position: np.ndarray  # Where that puts the query's centre.

    def as_record(self) -> dict[str, Any]:
        return {
            "body": self.body,
            "position": self.position.tolist(),
            "transform": self.transform.ravel().tolist(),
        }


class StoredShape:
    """A row's mesh, whose millimetres are `vertices * size + centre`."""

    def __init__(self, geometry_store: GeometryStore, row: int, mesh: Geometry | None = None) -> None:
        self.geometry_store, self.row, metadata = geometry_store, row, geometry_store.metadata
        self.hash, self.size = metadata["hash"][row].as_py(), metadata["size"][row].as_py()
        self.centre = np.array(metadata["centre"][row].as_py())
        if mesh is not None:
            self.mesh = mesh

    @cached_property
    def mesh(self) -> Geometry:
        return next(self.geometry_store.surfaces([self.row]))

    def in_mm(self, region: dict[str, Any] | None = None) -> Geometry:
        """Returns the mesh, or that of a region's first instance, where the file has it."""
        mesh = self.mesh if region is None or region["body"] == WHOLE else self._body(region)
        return Geometry(mesh.vertices.astype(float) * self.size + self.centre, mesh.faces, unit_mm=1.0)

    def _body(self, region: dict[str, Any]) -> Geometry:
        starts, stops = np.reshape(region["face_runs"], (-1, 2)).T
        return submesh(self.mesh, spans(starts, stops - starts))

    def occurrences(
        self, region: dict[str, Any], transform: np.ndarray, centre: np.ndarray
    ) -> list[Occurrence]:
        """Lists a query's places, given its `centre` and the `transform` onto the region's first instance."""
        names: list[str | None] = [None]
        if region["body"] != WHOLE:
            owners, bodies = declared_owners(self.mesh, np.array(region["first_faces"])), self.mesh.bodies
            names = [(bodies[owner].name if bodies else "") or f"body {region['body']}" for owner in owners]
        transforms = np.reshape(region["placements"], (-1, 4, 4)) @ transform
        return [
            Occurrence(name, own, own[:3, :3] @ centre + own[:3, 3]) for name, own in zip(names, transforms)
        ]


def regions_of_rows(rows: np.ndarray, geometry_store: GeometryStore) -> pa.Table:
    """Works out the index's rows for these shapes."""
    regions = []
    for row, mesh in zip(rows.tolist(), geometry_store.surfaces(rows)):
        shape = StoredShape(geometry_store, row, mesh)
        if face_areas(mesh.vertices, mesh.faces).any():
            whole = Part(np.empty(0, int), Surface(mesh, shape.size, shape.centre), [0], [np.eye(4)])
            parts = [whole, *parts_of(mesh, shape.size, shape.centre)]
            regions += [_region(part) | {"hash": shape.hash, "body": body} for body, part in enumerate(parts)]
        else:
            regions.append({"hash": shape.hash, "body": WHOLE, "area": 0.0, "spreads": [0.0] * 3})
    return pa.Table.from_pylist(regions, SCHEMA)


def spreads_of(surface: Surface) -> np.ndarray:
    return surface.moments.extents * surface.radius


def _region(part: Part) -> dict[str, Any]:
    surface = part.surface
    mesh = Geometry(surface.vertices * surface.radius, surface.faces)
    samples = sample_mesh(mesh.vertices, mesh.faces, SAMPLES)
    diameter = diameter_of(samples.points)
    return {
        "area": samples.area,
        "diameter": diameter,
        "spreads": spreads_of(surface).tolist(),
        "face_runs": np.setxor1d(part.faces, part.faces + 1, assume_unique=True).tolist(),
        "first_faces": part.first_faces,
        "placements": np.ravel(part.placements).tolist(),
        "words": distinct_words(Triangles(mesh))[:WORDS],
        "bag": bag_of(samples, diameter).tobytes(),
    }
