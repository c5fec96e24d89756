"""Cuts pieces out of meshes and scans them, as queries for partial search. All lengths are in mm."""

import igl
import manifold3d
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from pipeline.geometry.cutting import within_balls
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry
from pipeline.retrieval.partial.regions import StoredShape

SCAN_POINTS, SCAN_NOISE = 5000, 0.003


def surface_points(mesh, count, random):
    points, faces = trimesh.sample.sample_surface(as_trimesh(mesh), count, seed=int(random.integers(1 << 31)))
    return np.asarray(points), faces


def as_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def compact(vertices, faces):
    used, faces = np.unique(faces, return_inverse=True)
    return Geometry(vertices[used], faces.reshape(-1, 3))


def direction(random):
    return Rotation.random(rng=random).apply([0, 0, 1])


def half(mesh, random):
    """What lies on one side of a random plane that halves the area."""
    normal = direction(random)
    level = np.median(surface_points(mesh, 4000, random)[0] @ normal)
    return compact(
        *trimesh.intersections.slice_faces_plane(mesh.vertices, mesh.faces, normal, level * normal)[:2]
    )


def capped_half(mesh, random):
    """A half that is closed by a face which the whole lacks. An open mesh gets no such face."""
    whole = trimesh.Trimesh(mesh.vertices, mesh.faces)
    solid = manifold3d.Manifold(manifold3d.Mesh64(np.array(whole.vertices), np.array(whole.faces, np.uint64)))
    if solid.is_empty():
        return half(mesh, random)
    normal = direction(random)
    cut = solid.trim_by_plane(normal, np.median(surface_points(mesh, 4000, random)[0] @ normal)).to_mesh64()
    return Geometry(np.array(cut.vert_properties[:, :3]), np.array(cut.tri_verts, int))


def ball(mesh, random, share):
    """What lies in a ball about a random point of the surface that holds this share of the area."""
    points = surface_points(mesh, 4000, random)[0]
    radius = np.quantile(np.linalg.norm(points - points[0], axis=1), share)
    return within_balls(mesh, np.array([[*points[0], radius]]))


def scan(mesh, random):
    """Bare points seen from one side. Each coordinate has noise of 0.3% of the bounding box's diagonal."""
    view, diagonal = direction(random), np.linalg.norm(np.ptp(mesh.vertices[mesh.used_vertices()], axis=0))
    points, faces = surface_points(mesh, 5 * SCAN_POINTS, random)
    points = points[random.random(len(points)) < np.abs(as_trimesh(mesh).face_normals[faces] @ view)]
    tree, triangles = igl.AABB(), mesh.faces.astype(np.int64)
    tree.init(mesh.vertices, triangles)
    rays = points + 1e-5 * diagonal * view, np.tile(view, (len(points), 1))
    points = points[tree.intersect_ray_first(mesh.vertices, triangles, *rays)[0] < 0][:SCAN_POINTS]
    return Geometry(points + random.normal(0, SCAN_NOISE * diagonal, points.shape))


def other_triangles(mesh, random):
    """The same surface with every triangle split at a random point, so that none is a stored one."""
    mesh = Geometry(mesh.vertices, mesh.faces[face_areas(mesh.vertices, mesh.faces) > 0])
    inner = np.einsum("fc,fcx->fx", random.dirichlet([4] * 3, len(mesh.faces)), mesh.vertices[mesh.faces])
    apex = len(mesh.vertices) + np.arange(len(inner))
    faces = [np.column_stack([mesh.faces[:, k], mesh.faces[:, (k + 1) % 3], apex]) for k in range(3)]
    return Geometry(np.concatenate([mesh.vertices, inner]), np.concatenate(faces))


def turned(shape, random):
    """The shape in a random pose, with its faces shuffled and its coordinates rounded as in an STL file."""
    centred = shape.vertices - shape.vertices.mean(axis=0)
    vertices = Rotation.random(rng=random).apply(centred) + random.normal(0, np.abs(centred).max(), 3)
    return Geometry(vertices.astype(np.float32).astype(float), random.permutation(shape.faces), unit_mm=1.0)


def in_mm(collection, row):
    return StoredShape(collection.geometry_store, row).in_mm()


def queries(collection, kind, count, rows=None):
    """Yields the rows of random shapes, each with a turned piece of it. A smaller count gives a prefix."""
    for row in (
        np.random.default_rng(2027).permutation(len(collection) if rows is None else rows)[:count].tolist()
    ):
        random = np.random.default_rng([row, 1])
        yield row, turned(KINDS[kind](in_mm(collection, row), random), random)


def are_twins(first, second):
    return overlay(Surface(first), Surface(second), Tolerance(auto=True)) is not None


KINDS = {
    "half": half,
    "quarter": lambda mesh, random: ball(mesh, random, 0.25),
    "scan": scan,
    "half, other triangles": lambda mesh, random: other_triangles(half(mesh, random), random),
    "quarter, other triangles": lambda mesh, random: other_triangles(ball(mesh, random, 0.25), random),
    "half, capped": capped_half,
    "twentieth": lambda mesh, random: ball(mesh, random, 0.05),
}
