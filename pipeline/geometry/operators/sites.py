"""A shape as correspondence reads it: evenly spread sites with outward normals and a long spectrum."""

import numpy as np
from scipy.spatial import cKDTree

from pipeline.config import PrepareSettings
from pipeline.geometry.farthest_points import farthest_point_sampling
from pipeline.geometry.operators import SITE_PAIRS, SITES, Arrays
from pipeline.geometry.operators.meshing import evened, main_piece
from pipeline.geometry.operators.orientation import outward_faces, outward_normals
from pipeline.geometry.operators.spectrum import spectrum_of
from pipeline.geometry.operators.support import CloudSupport, MeshSupport, Support, cloud_support
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry

FACES, CLOUD_POINTS, TWIN_POINTS = 8000, 5000, 3500
NEIGHBOURS = 12  # More would join fingers, and an arm to the side.
DRAWN = PrepareSettings.checked({"samples": 16384})
SMOOTHING_TIMES = np.array([0, 0.001, 0.003, 0.01])


def sites_with_twin(surface: Geometry, cloud: Geometry) -> Arrays:
    """Returns the arrays of exactly `SITES` sites.

    Those named `twin_...` are solved on a sparse cloud of the same shape, in which touching limbs merge.
    """
    arrays = solve_sites(surface, cloud)
    positions = arrays["positions"]
    others = np.random.default_rng(0).permutation(positions[SITES:])[: TWIN_POINTS - SITES]
    twin = solve_sites(Geometry(np.concatenate([positions[:SITES], others])), cloud)
    kept = np.arange(SITES) % len(positions)  # A small cloud is stored over and over.
    same = cKDTree(twin["positions"] * twin["frame"][3] + twin["frame"][:3]).query(positions[kept])[1]
    stored = {name: array if name in ("values", "frame") else array[kept] for name, array in arrays.items()}
    stored |= {f"twin_{name}": twin[name][same] for name in ("vectors", "gradients", "bulges")}
    return stored | {"twin_values": twin["values"]}


def solve_sites(surface: Geometry, cloud: Geometry) -> Arrays:
    """Solves for a few thousand sites, of which the first `SITES`, and any fewer, are spread evenly.

    Positions are centred on a surface of unit area.
    `frame` holds the centre and the length that was divided out.
    `nodes` are the nearest points of the cloud.
    """
    support, normals = _oriented_support(surface)
    spectrum, even = spectrum_of(support, SITE_PAIRS), _spread(support.vertices, SITES)
    order = np.concatenate([even, np.setdiff1d(np.arange(len(normals)), even)])
    points, normals, vectors = support.vertices[order], normals[order], spectrum.vectors[order]
    centre, length = points[:SITES].mean(0), np.sqrt(spectrum.area)
    positions = (points - centre) / length
    return spectrum.at(points) | {
        "positions": positions.astype(np.float32),
        "normals": normals.astype(np.float16),
        "bulges": _bulges(positions, normals, spectrum.values, vectors).astype(np.float16),
        "nodes": cKDTree(cloud.vertices).query(points)[1],
        "frame": np.append(centre, length),
    }


def _oriented_support(surface: Geometry) -> tuple[Support, np.ndarray]:
    if mesh := main_piece(surface):
        import igl

        mesh = evened(mesh, FACES)
        faces = outward_faces(mesh.vertices, mesh.faces)
        return MeshSupport(mesh.vertices, faces), np.nan_to_num(igl.per_vertex_normals(mesh.vertices, faces))
    # A cloud; or a soup, whose pieces are joined by points drawn from them.
    drawn = sample(Geometry(surface.vertices, surface.faces), DRAWN)
    dense = cloud_support(Geometry(drawn.points, normals=drawn.normals), DRAWN.samples)
    even = _spread(dense.vertices, CLOUD_POINTS)
    normals = outward_normals(dense.vertices, dense.normals)[even]
    return CloudSupport(dense.vertices[even] * drawn.size + drawn.centre, normals, NEIGHBOURS), normals


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of at most `count` evenly spread points."""
    centred = (points - points.mean(0)).astype(np.float32)
    return farthest_point_sampling(np, centred[None], min(count, len(points)), distinct=True)[0]


def _bulges(
    positions: np.ndarray, normals: np.ndarray, values: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Returns how far each site stands out of smoothed copies of the surface, (sites, smoothing times).

    The spectrum alone is too coarse to show a feature such as a nose.
    """
    coefficients = np.linalg.lstsq(vectors[:SITES], positions[:SITES], rcond=None)[0]
    smoothed = vectors @ (coefficients * np.exp(-SMOOTHING_TIMES[:, None, None] * values[:, None]))
    return ((positions - smoothed) * normals).sum(2).T / np.sqrt(SMOOTHING_TIMES + 5e-4)
