"""The clustering step of `recipe=correspondence`: a partner for each shape, and the maps to it and back."""

import numpy as np

from pipeline.clustering import health
from pipeline.clustering.messages import PseudoLabels, Request
from pipeline.correspondence.described import Described
from pipeline.correspondence.refinement import refined_links
from pipeline.geometry.operators import SITE_PAIRS

ROUNDS = 2
RETURNS_WITHIN = 0.03


def point_labels(request: Request) -> PseudoLabels:
    """Pairs each shape with a partner, and maps its sites to the partner's and back.

    The features are (shapes, sites, the columns of `Described`).
    The labels are the partners, (shapes,), and the maps, (shapes, 2, sites).
    """
    count, sites, _ = request.features.shape

    def described(row: int) -> Described:
        return Described(*np.split(request.features[row].astype(np.float32), [3, 6, 6 + SITE_PAIRS], axis=1))

    # Untrained descriptors confuse left and right, so each shape first learns to match itself.
    partners, maps = np.arange(count), np.tile(np.arange(sites, dtype=np.int32), (count, 2, 1))
    metrics = {"repaired": 0.0, "effective_rank": health.effective_rank(described(0).features)}
    if request.previous:
        means = request.features[..., 6 + SITE_PAIRS :].mean(1, dtype=np.float32)
        partners, returned = _partners(means, np.random.default_rng(request.seed)), []
        for row, partner in enumerate(partners.tolist()):
            shape = described(row)
            of_shape, of_partner = refined_links(shape, described(partner), ROUNDS, features_weight=0)
            there, back = of_partner[:sites], of_shape[sites:]
            maps[row] = there, back
            returned.append(
                np.linalg.norm(shape.positions[back[there]] - shape.positions, axis=1) < RETURNS_WITHIN
            )
        metrics["round_trips"] = float(np.mean(returned))
    metrics["entropy"] = float(np.mean([health.size_entropy(there, sites) for there in maps[:, 0]]))
    return PseudoLabels([partners, maps], [np.empty(0, np.float32)] * 2, metrics, "cpu")


def _partners(means: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws another shape for each, more often a similar one, as unlike shapes may have no good map."""
    distances = np.square(means[:, None] - means).sum(2)
    np.fill_diagonal(distances, np.inf)
    ranks = (random.random(len(means)) ** 2 * (len(means) - 1)).astype(int)
    return distances.argsort(1)[np.arange(len(means)), ranks]
