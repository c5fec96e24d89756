"""Which side of a surface is outside. Without it, a shape's left cannot be told from its right."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import cKDTree

NEIGHBOURS = 8
ROUNDS = 3


def outward_faces(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Winds the faces consistently, and so that each patch encloses a positive volume."""
    import igl

    faces, patches = igl.bfs_orient(faces.astype(np.int64))
    patches, corners = patches.ravel(), vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    # About the patch's own centre, so that an open one faces the way it bulges.
    areas, middles = np.linalg.norm(normals, axis=1), corners.mean(1)
    sums = np.stack([np.bincount(patches, areas * axis) for axis in middles.T], 1)
    centres = sums / np.bincount(patches, areas).clip(min=1e-300)[:, None]
    volumes = np.bincount(patches, ((middles - centres[patches]) * normals).sum(1))
    return np.where(volumes[patches, None] < 0, faces[:, ::-1], faces)


def outward_normals(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Flips unit `normals` of any sign, (points, 3), so that they all point outwards."""
    count = len(points)
    rows = np.arange(count).repeat(min(NEIGHBOURS, count - 1))
    columns = cKDTree(points).query(points, min(NEIGHBOURS + 1, count))[1][:, 1:].ravel()
    steps = points[columns] - points[rows]
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
    # On a sphere through both, a neighbour's normal is this one's mirror image. That holds around a finger
    # and across a thin plate too, where the normals themselves are opposed.
    mirrored = normals[rows] - 2 * steps * (steps * normals[rows]).sum(1, keepdims=True)
    agreement = sparse.csr_array(((mirrored * normals[columns]).sum(1) ** 9, (rows, columns)), (count, count))
    agreement += agreement.T
    spread = splu((sparse.diags_array(abs(agreement).sum(1) + 1e-4) - agreement).tocsc()).solve
    # Each point votes for facing away from the centre. Over a closed part, the right votes outweigh.
    signs = ((points - points.mean(0)) * normals).sum(1)
    for _ in range(ROUNDS):
        signs = np.where(spread(signs) < 0, -1.0, 1.0)
    return normals * signs[:, None]
