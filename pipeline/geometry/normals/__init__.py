"""Normals for a cloud that has none.

An encoder takes each feature's maximum over the points, so four wrong normals in 2,048 can move a descriptor
to another class, while a few degrees of noise on all of them do not. A plane through a point's neighbours is
wrong at every edge and on every thin wall, however many points there are. So surfaces are peeled off in
order of certainty, and each step sees only the points that the steps before it have left:

1. Exact planes.
2. Quadric patches, fitted in space or to the profile of an extrusion, a revolution or a screw thread.
3. The flattest plane near each point, for what is left. A noisy cloud gets only this step.
"""

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.normals.patches import Patches, flattest_planes, plane_fits
from pipeline.geometry.normals.planes import on_planes, rounding_step
from pipeline.geometry.normals.symmetry import likely_views
from pipeline.geometry.normals.views import Extrusion, Screw, View

FEWEST = 32  # Points that any of the steps needs.
# For each round of patches: the largest uncertainty of a normal, in radians, and the least share of the
# remaining points that must meet it.
ROUNDS = ((0.01, 0.15), (0.01, 0.15), (0.03, 0.15), (0.03, 0.15), (0.06, 0.25))
TRIED = 96  # Points by which the views are compared.
# In radii: a cloud is noisy if even its best patches have this residual, or if it is rounded to this step.
NOISY, COARSE = 6e-4, 1.5e-3
SPARSE = 2048  # Among more points, a patch may be too small to show the noise.
SCRAPS = 0.02  # A smaller share of the points lies along edges, and is no surface of its own.
FEW_NEIGHBOURS, THREAD_NEIGHBOURS = 8, 48


def estimate_normals(cloud: np.ndarray, count: int) -> np.ndarray:
    """Estimates unit normals, of either sign, for the first `count` points of a cloud in random order."""
    points = cloud - cloud.mean(axis=0)
    points /= np.linalg.norm(points, axis=1).max() or 1
    if len(points) < FEWEST:
        return plane_normals(points, points[:count], FEW_NEIGHBOURS)
    if (step := rounding_step(points)) > COARSE:
        return flattest_planes(points, count)
    normals = on_planes(points, step)
    if len(_unsettled(normals)) >= FEWEST:
        views = likely_views(points, normals)
        if normals.any(axis=1).mean() < SCRAPS and all(_is_noisy(points[:SPARSE], view) for view in views):
            return flattest_planes(points, count)
        view = _peel_patches(points, normals, views)
        left = _unsettled(normals)
        fewest = FEWEST if isinstance(view, Extrusion) else max(SCRAPS * len(points), FEWEST)
        if len(left) >= fewest and len(wanted := left[left < count]):
            normals[wanted] = _on_rough_surface(points[left], len(wanted), view)
    if len(left := _unsettled(normals[:count])):
        settled = np.flatnonzero(normals.any(axis=1))
        normals[left] = normals[settled[cKDTree(points[settled]).query(points[left])[1]]]
    return normals[:count]


def plane_normals(points: np.ndarray, at: np.ndarray, neighbours: int) -> np.ndarray:
    """Returns the direction in which the `points` nearest each of `at` spread least, by local PCA."""
    return plane_fits(points[cKDTree(points).query(at, min(neighbours, len(points)))[1]])[0]


def _unsettled(normals: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~normals.any(axis=1))


def _is_noisy(points: np.ndarray, view: View) -> bool:
    return bool(np.quantile(Patches(view, points, TRIED).residuals, 0.05) > NOISY)


def _peel_patches(points: np.ndarray, normals: np.ndarray, views: list[View]) -> View:
    """Fills in `normals`, each round in the view that fits best. Returns the view for what is left."""
    has_thread, curved = isinstance(views[-1], Screw), len(_unsettled(normals))
    # Loose patches would take a thread for a cylinder.
    for limit, share in ROUNDS[:-1] if has_thread else ROUNDS:
        if len(left := _unsettled(normals)) < FEWEST:
            break
        errors = np.array([Patches(view, points[left], TRIED).errors for view in views])
        best = np.log(errors.clip(limit / 10, 3 * limit)).mean(axis=1).argmin()
        if np.mean(errors[best] < limit) < share:
            continue
        normals[left] = Patches(views[best], points[left]).normals(limit)
        # If only an extrusion explains most points, the part is one, and other views fit by chance.
        is_alone = all(
            isinstance(views[i], Extrusion) for i in np.flatnonzero(np.median(errors, axis=1) < limit)
        )
        is_most = np.count_nonzero(normals[left].any(axis=1)) > curved / 2
        if isinstance(views[best], Extrusion) and is_alone and is_most and not has_thread:
            views = [views[best]]
    return views[-1] if has_thread else views[0]


def _on_rough_surface(points: np.ndarray, count: int, view: View) -> np.ndarray:
    """Estimates normals for the first `count` points. In a sweep's view, it fits lines to the profile."""
    if not isinstance(view, Screw | Extrusion):
        return flattest_planes(points, count)
    profile, space = view.coordinates(points)
    neighbours = min(THREAD_NEIGHBOURS if isinstance(view, Screw) else FEW_NEIGHBOURS, len(points))
    nearest = cKDTree(space).query(space[:count], neighbours)[1]
    return view.normals(points[:count], plane_fits(profile[nearest])[0])
