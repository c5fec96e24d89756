"""Splits the mesh of an assembly into its bodies."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pipeline.geometry.polygons import spans
from pipeline.geometry.triangles import cross, face_areas, position_keys
from pipeline.geometry.types import Geometry

# A body may have cracks whose rims are this long, in roots of its area. A hemisphere's rim is 2.5 long.
CRACKS = 0.5
FLAT = 1e-6  # A closed surface with less volume than this, in cubed roots of its area, is a doubled sheet.
MOST_BODIES = 20_000  # Of a mesh with more, such as a lattice, those with the most faces are kept.
_OWNER_MIXER = np.uint64(0x9E3779B97F4A7C15)


def split_bodies(mesh: Geometry) -> list[np.ndarray]:
    """Returns the ascending face numbers of each body, or nothing if the mesh is a single body.

    The bodies that the file declares come first. Then come the closed, connected pieces of each declared
    body that has several, or of the whole mesh. Loose triangles and open patches are never bodies.
    """
    vertices = np.asarray(mesh.vertices, np.float64)
    owners = declared_owners(mesh, np.arange(len(mesh.faces)))
    declared = _grouped(owners)
    corners = (position_keys(vertices).take(mesh.faces) + owners.astype(np.uint64)[:, None] * _OWNER_MIXER).T
    found: dict[int, list[np.ndarray]] = {}
    if len(pieces := _pieces(corners, vertices, mesh.faces)) > len(declared):
        for faces in _largest(pieces):
            if len(faces) >= 4:
                found.setdefault(owners[faces[0]], []).append(faces)
    bodies = declared if len(declared) > 1 else []
    for pieces in found.values():
        solids = _solids(vertices, mesh.faces, corners, pieces) if len(pieces) > 1 else []
        if len(solids) > 1 or (solids and sum(map(len, pieces)) > len(solids[0])):
            bodies += solids
    return _largest(bodies)


def declared_owners(mesh: Geometry, faces: np.ndarray) -> np.ndarray:
    """Returns the index in `mesh.bodies` of the body that has each of these faces, or 0 if it has none."""
    return np.searchsorted([body.vertices.stop for body in mesh.bodies], mesh.faces[faces, 0], side="right")


def submesh(mesh: Geometry, faces: np.ndarray) -> Geometry:
    used, corners = np.unique(mesh.faces[faces], return_inverse=True)
    return Geometry(mesh.vertices[used], corners.reshape(-1, 3).astype(np.int32))


def _largest(groups: list[np.ndarray]) -> list[np.ndarray]:
    order = np.argsort([-len(group) for group in groups], kind="stable")
    return [groups[index] for index in np.sort(order[:MOST_BODIES])]


def _grouped(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _edges(corners: np.ndarray) -> np.ndarray:
    """Hashes the (3, faces) edges from the hashes of their ends. An edge of no length gets 0."""
    return corners ^ np.roll(corners, -1, axis=0)


def _pieces(corners: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    """Groups the faces that edges connect.

    Files list one body after another. So where bodies touch along an edge, its faces pair off in order.
    """
    edges, count = _edges(corners).ravel(), corners.shape[1]
    sides = np.argsort(edges)
    sides = sides[edges[sides] != 0]
    firsts = np.flatnonzero(np.r_[True, np.diff(edges[sides]) != 0])
    sizes = np.diff(firsts, append=len(sides))
    plain = sides[firsts[sizes == 2] + np.arange(2)[:, None]] % count
    patches = _components(plain, count)
    if (sizes <= 2).all():
        return _grouped(patches)
    firsts, sizes = firsts[sizes > 2], sizes[sizes > 2]
    sides = sides[spans(firsts, sizes)]
    sides, firsts = sides[np.lexsort([sides % count, edges[sides]])], np.cumsum(sizes) - sizes
    lefts = np.repeat(firsts, sizes // 2) + 2 * spans(0 * sizes, sizes // 2)
    labels = _components(patches[sides[np.array([lefts, lefts + 1])] % count], patches.max() + 1)[patches]
    pieces, members = _grouped(labels), _grouped(patches)

    # Cleaning keeps only the first of two triangles that coincide, so the later body has a hole, with three
    # faces at its rim. Of the earlier two, the one that runs the way the third does is in the contact.
    first, second, third = sides[firsts[sizes == 3] + np.arange(3)[:, None]]
    starts = corners.ravel()
    contacts = np.where(starts[first] == starts[third], first, second) % count
    areas = face_areas(vertices, faces)
    piece_areas, patch_areas = np.bincount(labels, areas), np.bincount(patches, areas)
    for piece, patch in np.unique([labels[third % count], patches[contacts]], axis=1).T:
        if patch_areas[patch] < piece_areas[piece]:  # A stray fin does not borrow a whole body.
            pieces[piece] = np.union1d(pieces[piece], members[patch])
    return pieces


def _components(links: np.ndarray, count: int) -> np.ndarray:
    graph = csr_array((np.ones(links.shape[1]), tuple(links)), (count, count))
    return connected_components(graph, directed=False)[1]


def _solids(
    vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray, pieces: list[np.ndarray]
) -> list[np.ndarray]:
    """Keeps the pieces that enclose a volume, and joins each cavity to the smallest solid about it."""
    solids, volumes, bounds = [], [], []
    for piece in pieces:
        points = vertices[faces[piece].T]
        _, firsts, counts = np.unique(_edges(corners[:, piece]), return_index=True, return_counts=True)
        sides = (points - np.roll(points, -1, axis=0)).reshape(-1, 3)[firsts[counts == 1]]
        root = face_areas(points.reshape(-1, 3), np.arange(3 * len(piece)).reshape(3, -1).T).sum() ** 0.5
        a, b, c = (points - points[0, 0]).swapaxes(1, 2)
        volumes_of_faces = (a * cross(b, c)).sum(axis=0) / 6
        if (
            np.linalg.norm(sides, axis=1).sum() < CRACKS * root
            and np.abs(volumes_of_faces).sum() > FLAT * root**3
        ):
            solids.append(piece)
            volumes.append(volumes_of_faces.sum())
            bounds.append([-points.min(axis=(0, 1)), points.max(axis=(0, 1))])
    if not solids:
        return []
    outward = np.array(volumes) * np.sign(max(volumes, key=abs))
    reach, kept = np.array(bounds), dict(enumerate(solids))
    for cavity in np.flatnonzero(outward < 0).tolist():
        about = np.flatnonzero((outward > 0) & (reach > reach[cavity]).all(axis=(1, 2)))
        if len(about):
            solid = about[outward[about].argmin()]
            kept[solid] = np.union1d(kept[solid], kept.pop(cavity))
    return list(kept.values())
