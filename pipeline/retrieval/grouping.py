"""Families and sub-families of shapes, their most typical members, and the shapes that fit none."""

import numpy as np
import pyarrow as pa

from pipeline.clustering.families import ALIKE, LEAST_MEAN_SIZE, first_centroids
from pipeline.clustering.isolation import call_isolated
from pipeline.clustering.whitening import unit_rows
from pipeline.errors import UserError
from pipeline.retrieval.index import exact_nearest
from pipeline.retrieval.linking import members_of

MOST_SUBGROUPS, SUBGROUP_SILHOUETTE = 8, 0.25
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
        groups = _split(descriptors, first_centroids(descriptors, count))
    within = np.zeros(len(groups), np.int64)
    for members in filter(len, members_of(groups)):
        own, wanted = descriptors[members], subgroups and min(subgroups, len(members))
        within[members] = _split(own, first_centroids(own, wanted, MOST_SUBGROUPS, SUBGROUP_SILHOUETTE))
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


def _split(descriptors: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns the labels of k-means from these centroids. Group 0 is the largest."""
    if len(start) == 1:
        return np.zeros(len(descriptors), np.int64)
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
