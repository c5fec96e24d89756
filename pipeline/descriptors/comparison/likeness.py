"""How nearly two shapes coincide once pose, mirroring and size are taken out: what search ranks by."""

import numpy as np

from pipeline.descriptors.comparison.alignment import Round, align, errors, moved, poses_of, scale_of
from pipeline.descriptors.comparison.moments import lengths
from pipeline.descriptors.comparison.starts import likely_turns
from pipeline.descriptors.comparison.surface import Surface

CLOSE = 0.1  # In radii. A part and the same part a third longer are about this far apart.
FINE = 0.03  # Smaller gaps are measured with more care.
ROUNDS = [Round(16, 24, 2 * CLOSE), Round(4, 64, 1.3 * CLOSE), Round(2, 96, FINE), Round(1, 192)]
FINE_POINTS, ROUGH_POINTS = 512, 160
PROPORTION_WEIGHT = 0.1


def gap(query: Surface, stored: Surface) -> float:
    """The root-mean-square distance between the aligned shapes, in radii; infinite if they are not close.

    `stored` is a sampled cloud, so that the cost does not depend on its mesh. Its points are measured
    against the query's own triangles, which is exact. The other way, only what lies beyond the gaps
    between those points counts.
    """
    # Slender or flat shapes are all near one another in radii, so their proportions count too.
    proportions = PROPORTION_WEIGHT * np.ptp(
        np.log((query.moments.extents + 0.02) / (stored.moments.extents + 0.02))
    )
    if proportions > CLOSE:
        return np.inf
    points = stored.vertices
    starts = poses_of(likely_turns(stored, query, None))
    pose, error = align(points, query, starts, ROUNDS, scaling=True)
    if np.hypot(error, proportions) > 1.1 * CLOSE:
        return np.inf
    outward = errors(points[-(FINE_POINTS if error < FINE else ROUGH_POINTS) :], query, pose[None])[0]
    back = lengths(stored.offsets(moved(query.sample[0][:128], np.linalg.inv(pose))))
    missing = np.sqrt(np.mean(np.maximum(back - stored.spacing / 2, 0) ** 2)) * scale_of(pose)
    total = float(np.linalg.norm([outward, missing, proportions]))
    return total if total <= CLOSE else np.inf
