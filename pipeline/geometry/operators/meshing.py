"""From a file's triangles to a mesh that equations can be solved on: in one piece, and evenly fine."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pipeline.geometry.triangles import face_areas, proper, welding
from pipeline.geometry.types import Geometry

# A scan's specks and an animal's loose eyes do not make a soup of it.
MAIN_PIECE_SHARE = 0.9
# Splitting stops at this many times the wanted faces, which only wires and slivers reach.
MOST_GROWTH = 6


def main_piece(geometry: Geometry) -> Geometry | None:
    """Returns the largest connected piece, welded and without unused vertices.

    It returns None for a cloud, and for a soup of several large pieces.
    """
    if geometry.is_cloud:
        return None
    vertices = geometry.vertices.astype(np.float64)
    faces = proper(welding(vertices)[geometry.faces])
    if len(faces) == 0:
        return None
    pieces = connected_components(adjacency(faces, len(vertices)), directed=False)[1][faces[:, 0]]
    areas = np.bincount(pieces, face_areas(vertices, faces))
    if areas.max() <= MAIN_PIECE_SHARE * areas.sum():
        return None
    return _compact(vertices, faces[pieces == areas.argmax()])


def adjacency(faces: np.ndarray, count: int) -> sparse.csr_array:
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    return sparse.csr_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))


def link_lengths(links: sparse.csr_array, vertices: np.ndarray) -> sparse.csr_array:
    """Returns the symmetric graph for shortest paths, in which each link weighs its length."""
    starts, ends = links.nonzero()
    lengths = np.linalg.norm(vertices[starts] - vertices[ends], axis=1)
    graph = sparse.csr_array((lengths, (starts, ends)), shape=links.shape)
    return graph.maximum(graph.T)


def evened(mesh: Geometry, faces: int) -> Geometry:
    """Remeshes to about `faces` faces, by decimating a mesh of over twice that and splitting long edges."""
    if len(mesh.faces) > 2 * faces:
        import fast_simplification

        mesh = _compact(*fast_simplification.simplify(mesh.vertices, mesh.faces, target_count=2 * faces))
    longest = 2.5 * np.sqrt(face_areas(mesh.vertices, mesh.faces).sum() / faces)
    even = _split(mesh, longest, MOST_GROWTH * faces)
    # The long slivers of a finely tessellated cylinder resist reducing, and multiply when split.
    if len(even.faces) >= MOST_GROWTH * faces:
        return _split(_merged(mesh, longest / 2), longest, MOST_GROWTH * faces)
    return even


def _split(mesh: Geometry, longest: float, most_faces: int) -> Geometry:
    while len(mesh.faces) < most_faces and (finer := _bisected(mesh, longest)):
        mesh = finer
    return mesh


def _merged(mesh: Geometry, cell: float) -> Geometry:
    """Merges the vertices that edges join within one grid cell. Those that only lie near stay apart."""
    links, cells = adjacency(mesh.faces, len(mesh.vertices)).tocoo(), np.floor(mesh.vertices / cell)
    links.data = (cells[links.row] == cells[links.col]).all(1)
    links.eliminate_zeros()
    groups = connected_components(links, directed=False)[1]
    means = (
        np.stack([np.bincount(groups, axis) for axis in mesh.vertices.T], 1) / np.bincount(groups)[:, None]
    )
    faces = proper(groups[mesh.faces])
    merged = _compact(means, faces) if len(faces) else mesh
    # A wire that is thinner than a cell would vanish, and part what it joins.
    pieces = connected_components(adjacency(merged.faces, len(merged.vertices)), directed=False)[0]
    kept = face_areas(merged.vertices, merged.faces).sum() / face_areas(mesh.vertices, mesh.faces).sum()
    return merged if pieces == 1 and kept > MAIN_PIECE_SHARE else mesh


def _bisected(mesh: Geometry, longest: float) -> Geometry | None:
    """Halves the edges that are too long, in every face that has them. The surface stays where it is."""
    vertices, faces, count = mesh.vertices, mesh.faces.astype(np.int64), len(mesh.vertices)
    ends = np.roll(faces, -1, axis=1)
    keys, edges = np.unique(np.minimum(faces, ends) * count + np.maximum(faces, ends), return_inverse=True)
    first, second = vertices[keys // count], vertices[keys % count]
    lengths = np.linalg.norm(first - second, axis=1)
    if not (long := lengths > longest).any():
        return None
    middles = np.where(long, count + np.cumsum(long) - 1, -1)[edges]
    spans = (lengths * long)[edges]
    for _ in range(3):  # A face's longest edge goes first; its halves inherit the other two.
        split = spans.max(1) > 0
        corners = (spans[split].argmax(1)[:, None] + np.arange(3)) % 3
        (a, b, c), (m, bc, ca), (_, bc_span, ca_span) = (
            np.take_along_axis(table[split], corners, 1).T for table in (faces, middles, spans)
        )
        none = np.zeros_like(m)
        faces = np.concatenate([faces[~split], np.c_[a, m, c], np.c_[m, b, c]])
        middles = np.concatenate([middles[~split], np.c_[none, none, ca], np.c_[none, bc, none]])
        spans = np.concatenate([spans[~split], np.c_[none, none, ca_span], np.c_[none, bc_span, none]])
    return Geometry(np.concatenate([vertices, (first + second)[long] / 2]), faces)


def _compact(vertices: np.ndarray, faces: np.ndarray) -> Geometry:
    used, numbers = np.unique(faces, return_inverse=True)
    return Geometry(np.ascontiguousarray(vertices[used], np.float64), numbers.reshape(-1, 3))
