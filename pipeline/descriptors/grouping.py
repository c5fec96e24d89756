"""Families and sub-families of shapes, their most typical members, and the shapes that fit none."""

import numpy as np
import pyarrow as pa

from pipeline.descriptors.apart import apart
from pipeline.descriptors.index import exact_nearest
from pipeline.errors import UserError
from pipeline.shapes.spreadsheet import write_csv
from pipeline.storage import Location

FILE = "groups.csv"
MOST_GROUPS, MOST_SUBGROUPS = 200, 8
LEAST_MEAN_SIZE = 5
LEAST_SILHOUETTE = 0.3  # A family that no split separates this well stays whole.
SAMPLE = 8000  # A number of groups is judged on this many shapes.
ALIKE = 1e-3  # A cosine distance that sampling alone gives two copies.
BASELINE, SUSPECT_SHARE, COMPANIONS = 1000, 0.05, 2


def group(descriptors: np.ndarray, count: int | None, subgroups: int | None) -> pa.Table:
    """group, subgroup, typical, typical_of_subgroup, similarity (to the group's mean) and outlier."""
    if count is not None and not 1 <= count <= len(descriptors):
        raise UserError(f"Cannot make {count} groups of {len(descriptors):,} shapes.")
    if subgroups is not None and subgroups < 1:
        raise UserError(f"Cannot make {subgroups} subgroups: ask for at least one.")
    groups = _split(descriptors, count or _best_count(descriptors, MOST_GROUPS, 0))
    within = np.zeros(len(groups), np.int64)
    similarity, fit = np.zeros((2, len(groups)))
    typical, typical_within = np.zeros((2, len(groups)), bool)
    for members in _members(groups):
        own = descriptors[members]
        similarity[members] = own @ _direction(own)
        typical[members[similarity[members].argmax()]] = True
        wanted = subgroups or _best_count(own, MOST_SUBGROUPS, LEAST_SILHOUETTE)
        within[members] = _split(own, min(wanted, len(own)))
        for part in _members(within[members]):
            closeness = own[part] @ _direction(own[part])
            typical_within[members[part[closeness.argmax()]]] = True
            fit[members[part]] = closeness if len(part) > 2 * COMPANIONS else -1
    return pa.table(
        {
            "group": groups,
            "subgroup": within,
            "typical": typical,
            "typical_of_subgroup": typical_within,
            "similarity": similarity.round(4),
            "outlier": _outliers(descriptors, fit),
        }
    )


def write_groups(run: Location, groups: pa.Table) -> None:
    """Group by group, the most typical first."""
    order = [("group", "ascending"), ("typical", "descending"), ("similarity", "descending")]
    write_csv(run / FILE, groups.column_names, zip(*groups.sort_by(order).to_pydict().values()))


def silhouette(descriptors: np.ndarray, labels: np.ndarray) -> float:
    """By cosine distance, where the mean distance to a group follows from its sum: no pairs are needed."""
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    sums = np.stack([descriptors[members].sum(axis=0) for members in _members(labels)])
    totals = sizes - descriptors @ sums.T
    own = totals[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    totals[rows, labels] = np.inf
    other = (totals / sizes).min(axis=1)
    return float(
        np.mean((sizes[labels] > 1) * (other - own) / np.maximum(np.maximum(own, other), 10 * ALIKE))
    )


def _split(descriptors: np.ndarray, count: int) -> np.ndarray:
    """Group 0 is the largest."""
    if count == 1:
        return np.zeros(len(descriptors), np.int64)
    labels = apart("pipeline.clustering.kmeans", "kmeans", descriptors, count)[0]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _best_count(descriptors: np.ndarray, most: int, least_silhouette: float) -> int:
    sample = descriptors[np.random.default_rng(0).permutation(len(descriptors))[:SAMPLE]]
    most = min(most, len(sample) // LEAST_MEAN_SIZE)
    counts = np.unique(np.geomspace(2, most, 20).round().astype(int)).tolist() if most >= 2 else []
    scores = {count: silhouette(sample, _split(sample, count)) for count in counts} | {1: least_silhouette}
    return max(scores, key=scores.__getitem__)


def _outliers(descriptors: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Shapes whose second-nearest neighbour is unusually far. Only those that fit worst are looked at."""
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


def _members(labels: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _direction(descriptors: np.ndarray) -> np.ndarray:
    total = descriptors.sum(axis=0)
    return total / (np.linalg.norm(total) + 1e-12)
