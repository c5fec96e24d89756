"""Quick arithmetic on meshes: areas, and which vertices or faces are the same."""

import numpy as np

BLOCK = 8192  # Faces handled at a time, so that the work stays in the cache.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
# Once glibc has freed a block this large it reuses smaller ones, instead of faulting in fresh pages for each
# temporary array. That nearly halves the time for a typical mesh.
np.empty(30 << 20, np.uint8)


def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    axes, squares = np.ascontiguousarray(vertices.T, np.float64), np.empty(len(faces))
    for start in range(0, len(faces), BLOCK):
        x, y, z = cross(*corner_and_edges(axes, faces[start : start + BLOCK])[1:])
        np.add(x * x + y * y, z * z, out=squares[start : start + BLOCK])
    return np.sqrt(squares, out=squares) * 0.5


def corner_and_edges(axes: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each face's first corner and the two edges from it, each (3, faces), from (3, vertices)."""
    a, u, v = (axes.take(corner, axis=1, mode="wrap") for corner in np.ascontiguousarray(faces.T, np.intp))
    u -= a
    v -= a
    return a, u, v


def cross(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the cross product of (3, n) arrays, several times quicker than `np.cross` does."""
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def position_keys(vertices: np.ndarray) -> np.ndarray:
    """Returns a 64-bit hash of each position. Summed over a face, it ignores winding and vertex numbers."""
    keys = np.zeros(len(vertices), np.uint64)
    for start in range(0, len(vertices), 4 * BLOCK):
        part = keys[start : start + 4 * BLOCK]
        for column, mixer in zip(vertices[start : start + 4 * BLOCK].T, _MIXERS):
            part ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
            part ^= part >> 32
            part *= mixer
            part ^= part >> 29
    return keys


def first_occurrences(keys: np.ndarray) -> np.ndarray | None:
    """Returns the ascending indices at which each distinct key first occurs, or None if no key repeats."""
    # Half a key sorts twice as fast.
    ordered = np.sort(keys.astype(np.uint32) if len(keys) < 1 << 15 else keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    # With each index in its key's low bits, a plain sort does the work of a far slower stable argsort.
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    order = (np.sort(keys & ~low | np.arange(len(keys), dtype=np.uint64)) & low).view(np.int64)
    ordered = keys.take(order)
    is_first = np.ones(len(keys), bool)
    is_first[order[1:]] = ordered[1:] != ordered[:-1]
    return None if is_first.all() else np.flatnonzero(is_first)


def welding(vertices: np.ndarray) -> np.ndarray:
    """Maps each vertex to the index of the first vertex at the same position."""
    _, firsts, inverse = np.unique(position_keys(vertices), return_index=True, return_inverse=True)
    return firsts[inverse]


def is_closed(faces: np.ndarray) -> bool:
    """Tells whether every edge of a welded mesh has an even number of faces."""
    keys = np.sort(edge_keys(faces))
    return len(keys) % 2 == 0 and bool((keys[::2] == keys[1::2]).all())


def fans_over_holes(faces: np.ndarray) -> np.ndarray:
    """Returns triangles that close a welded mesh, as a fan over each hole from one vertex of its rim."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    _, firsts, counts = np.unique(edge_keys(faces), return_index=True, return_counts=True)
    rows, corners = np.divmod(firsts[counts % 2 == 1], 3)
    starts, ends = faces[rows, (corners + 1) % 3], faces[rows, (corners + 2) % 3]
    _, holes = connected_components(coo_array((np.ones(len(rows)), (starts, ends)), (faces.max() + 1,) * 2))
    apexes = np.unique(holes, return_index=True)[1][holes[starts]]
    return proper(np.stack([apexes, ends, starts], axis=1))


def edge_keys(faces: np.ndarray) -> np.ndarray:
    """Numbers the edge opposite each corner, in the order of `faces.ravel()` and ignoring direction."""
    ends = faces[:, [1, 2, 0]].ravel().astype(np.int64), faces[:, [2, 0, 1]].ravel()
    return np.minimum(*ends) << 32 | np.maximum(*ends)


def proper(faces: np.ndarray) -> np.ndarray:
    """Returns the faces that have three different corners."""
    return faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
