"""Families and sub-families of shapes, their most typical members, and the shapes that fit none."""

import numpy as np
import pyarrow as pa

from pipeline.clustering.isolation import call_isolated
from pipeline.clustering.whitening import unit_rows
from pipeline.errors import UserError
from pipeline.retrieval.index import exact_nearest
from pipeline.retrieval.linking import members_of

MOST_GROUPS, MOST_SUBGROUPS = 200, 8
LEAST_MEAN_SIZE = 5
GROUP_SILHOUETTE, SUBGROUP_SILHOUETTE = 0.02, 0.25  # What no split separates this well stays whole.
SAMPLE = 4000
ALIKE = 1e-3  # A cosine distance that sampling alone gives two copies.
BASELINE, SUSPECT_SHARE, COMPANIONS = 1000, 0.05, 2


def group(
    descriptors: np.ndarray, count: int | None, subgroups: int | None, groups: np.ndarray | None = None
) -> pa.Table:
    """Groups (n, width) descriptors, and summarises that. Given `groups`, it finds only their subgroups."""
    if count is not None and not 1 <= count <= len(descriptors):
        raise UserError(f"Cannot make {count} groups of {len(descriptors):,} shapes.")
    if subgroups is not None and subgroups < 1:
        raise UserError(f"Cannot make {subgroups} subgroups: ask for at least one.")
    if groups is None:
        groups = _split(descriptors, count, MOST_GROUPS, GROUP_SILHOUETTE)
    within = np.zeros(len(groups), np.int64)
    for members in filter(len, members_of(groups)):
        wanted = subgroups and min(subgroups, len(members))
        within[members] = _split(descriptors[members], wanted, MOST_SUBGROUPS, SUBGROUP_SILHOUETTE)
    return summarise(descriptors, groups, within)


def summarise(descriptors: np.ndarray, groups: np.ndarray, subgroups: np.ndarray) -> pa.Table:
    """Returns the columns of `groups.csv` from `group` to `outlier`. Some numbers may have no shapes."""
    similarity, fit = np.zeros((2, len(groups)))
    typical, typical_within = np.zeros((2, len(groups)), bool)
    for members in filter(len, members_of(groups)):
        own = descriptors[members]
        similarity[members] = own @ _direction(own)
        typical[members[similarity[members].argmax()]] = True
        for part in filter(len, members_of(subgroups[members])):
            closeness = own[part] @ _direction(own[part])
            typical_within[members[part[closeness.argmax()]]] = True
            fit[members[part]] = closeness if len(part) > 2 * COMPANIONS else -1
    return pa.table(
        {
            "group": groups.astype(np.int64),
            "subgroup": subgroups,
            "typical": typical,
            "typical_of_subgroup": typical_within,
            "similarity": similarity.round(4),
            "outlier": _outliers(descriptors, fit),
        }
    )


def silhouette(descriptors: np.ndarray, labels: np.ndarray) -> float:
    """Computes the mean silhouette by cosine distance, which needs only the sum of each group."""
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    sums = np.stack([descriptors[members].sum(axis=0) for members in members_of(labels)])
    totals = sizes - descriptors @ sums.T
    own = totals[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    totals[rows, labels] = np.inf
    other = (totals / sizes).min(axis=1)
    return float(
        np.mean((sizes[labels] > 1) * (other - own) / np.maximum(np.maximum(own, other), 10 * ALIKE))
    )


def _split(descriptors: np.ndarray, count: int | None, most: int, least_silhouette: float) -> np.ndarray:
    """Group 0 is the largest. Without a `count`, it is the one up to `most` with the best silhouette.

    Ward's tree of a sample gives the first centroids: k-means alone often joins two families.
    """
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import squareform

    if count == 1 or len(descriptors) == 1:
        return np.zeros(len(descriptors), np.int64)
    sample = descriptors[np.random.default_rng(0).permutation(len(descriptors))[:SAMPLE]]
    tree = ward(np.sqrt(np.maximum(1 - squareform(sample @ sample.T, checks=False), 0)))
    most = min(most, len(sample) // LEAST_MEAN_SIZE)
    counts = [count] if count else np.unique(np.geomspace(2, max(most, 2), 48).round())
    cuts = [fcluster(tree, wanted, "maxclust") - 1 for wanted in counts]
    scores = [silhouette(sample, cut) if cut.any() and not count else 0 for cut in cuts]
    if not count and (most < 2 or max(scores) < least_silhouette):
        return np.zeros(len(descriptors), np.int64)
    start = np.stack([_direction(sample[members]) for members in members_of(cuts[np.argmax(scores)])])
    # A sample of few distinct shapes gives too few centroids; k-means moves the repeated ones.
    start = np.resize(start, (count or len(start), start.shape[1]))
    labels = call_isolated(__name__, "settled", descriptors, start)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def settled(descriptors: np.ndarray, start: np.ndarray) -> np.ndarray:
    """k-means from these centroids. It imports faiss, so call it through `call_isolated`."""
    from pipeline.clustering import kmeans

    labels, centroids = kmeans.fit(descriptors, len(start), 0, start)
    kmeans.repair_empty(descriptors, labels, centroids)
    return labels


def _outliers(descriptors: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Marks shapes whose second-nearest neighbour is unusually far, among those that fit worst."""
    outliers = np.zeros(len(fit), bool)
    if len(fit) <= 2 * LEAST_MEAN_SIZE:
        return outliers

    def loneliness(rows: np.ndarray) -> np.ndarray:
        similarity = exact_nearest(descriptors, descriptors[rows], COMPANIONS + 1)[1][:, -1]
        return np.sqrt(np.maximum(1 - similarity, 0))

    suspects = np.argsort(fit)[: max(BASELINE, min(int(SUSPECT_SHARE * len(fit)), 5 * BASELINE))]
    usual = loneliness(np.random.default_rng(0).permutation(len(fit))[:BASELINE])
    # Copies would make any other shape look lonely.
    usual = usual[usual > np.sqrt(10 * ALIKE)] if (usual > np.sqrt(10 * ALIKE)).mean() > 0.1 else usual
    lower, upper = np.quantile(usual, [0.25, 0.75])
    outliers[suspects] = loneliness(suspects) > max(upper + 1.5 * (upper - lower), 0.2)
    return outliers


def _direction(descriptors: np.ndarray) -> np.ndarray:
    return unit_rows(descriptors.sum(axis=0))
