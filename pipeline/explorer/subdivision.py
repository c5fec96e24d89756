"""Splits a mesh's triangles, so that colours given at its vertices can show detail on wide faces."""

from collections.abc import Callable

import numpy as np

from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.triangles import edge_keys
from pipeline.geometry.types import Geometry

ROUNDS = 16
SHORTEST = 1 / 400  # Of the mesh's diagonal: about a pixel.
VISIBLE = 0.04  # A smaller step in a value from 0 to 1 does not show in its colour.


def subdivided(
    mesh: Geometry, value_at: Callable[[np.ndarray], np.ndarray], more_faces: int
) -> tuple[Geometry, np.ndarray]:
    """Adds about `more_faces` faces, and returns the finer mesh with the value at each of its vertices.

    `value_at` maps (n, 3) points to values that are not negative. Half of the new faces go to the longest
    edges, and half to where the value changes fastest. The old vertices keep their numbers.
    """
    vertices, faces, values = mesh.vertices, mesh.faces, value_at(mesh.vertices)
    shortest = SHORTEST * lengths(np.ptp(vertices[mesh.used_vertices()], axis=0))
    for share, follows_values in ((0.5, False), (1, True)):
        for _ in range(ROUNDS):
            room = int(len(mesh.faces) + share * more_faces - len(faces)) // 2
            if room <= 0 or mesh.is_cloud:
                break
            keys, edge_of = np.unique(edge_keys(faces), return_inverse=True)
            a, b = keys >> 32, keys & 0xFFFFFFFF
            need = lengths(vertices[a] - vertices[b])
            need[need < shortest] = 0
            if follows_values:
                step = np.abs(np.sqrt(values[a]) - np.sqrt(values[b])) / np.sqrt(values.max() + 1e-30)
                need *= step * (step > VISIBLE)
            split = np.argsort(-need)[: min(room, np.count_nonzero(need > need.max() / 2.5))]
            if len(split) == 0:
                break
            middles, numbers = (vertices[a[split]] + vertices[b[split]]) / 2, np.full(len(keys), -1)
            numbers[split] = len(vertices) + np.arange(len(split))
            vertices, values = np.concatenate([vertices, middles]), np.r_[values, value_at(middles)]
            faces = _bisected(vertices, faces, numbers[edge_of].reshape(-1, 3))
    return Geometry(vertices, faces, mesh.normals if mesh.is_cloud else None), values


def _bisected(vertices: np.ndarray, faces: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """Cuts each face at `middles`, the new vertex opposite each corner or -1, the longest edge first."""
    done = []
    while len(faces):
        is_whole = (middles < 0).all(axis=1)
        done.append(faces[is_whole])
        faces, middles = faces[~is_whole], middles[~is_whole]
        sides = lengths(vertices[faces[:, [1, 2, 0]]] - vertices[faces[:, [2, 0, 1]]])
        order = (np.where(middles < 0, -1, sides).argmax(axis=1)[:, None] + np.arange(3)) % 3
        (apex, left, right), (cut, beside_right, beside_left) = (
            np.take_along_axis(columns, order, axis=1).T for columns in (faces, middles)
        )
        none = np.full(len(cut), -1)
        faces = np.r_[np.c_[apex, left, cut], np.c_[apex, cut, right]]
        middles = np.r_[np.c_[none, none, beside_left], np.c_[none, beside_right, none]]
    return np.concatenate(done)
