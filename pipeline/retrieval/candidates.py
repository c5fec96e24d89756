"""The shapes that a search looks at: those nearest by descriptor, by invariants and by size."""

from __future__ import annotations

import numpy as np

from pipeline.errors import UserError
from pipeline.retrieval.index import Index, highest
from pipeline.retrieval.measures import Measures
from pipeline.retrieval.query import ShapeQuery

POOL = 200  # Candidates by descriptor, and as many by invariants.
SAME_SIZE = np.log(1.08)  # Thread sizes and preferred numbers are 12% or more apart.
FLAT = 1e-5  # A side shorter than this share of the length is no thickness at all.
# A shape's box is measured only if its spread along each principal axis is within these of the query's.
LIKELY_SPREAD, POSSIBLE_SPREAD = np.log(1.2), np.log(2)
MOST_UNLIKELY = 100
BOXES_AT_ONCE = 4


def nearest_rows(
    index: Index, measures: Measures, query: ShapeQuery, count: int, allowed: np.ndarray | None
) -> np.ndarray:
    """Returns ascending rows that hold the `count` nearest descriptors, without the query's own."""
    rows = index.nearest_among(query.descriptor, max(POOL, 2 * count), allowed)
    # A large collection may hold one shape in more sizes than the pool has room for.
    among = np.arange(len(measures.radii)) if allowed is None else np.flatnonzero(allowed)
    nearness = _nearness(measures, query)[among]
    sized = nearness - np.nan_to_num(np.log(measures.radii[among] / query.radius) ** 2, nan=np.inf)
    rows = np.r_[rows, among[highest(nearness, POOL)[0]], among[highest(sized, count)[0]]]
    return np.unique(rows[rows != query.row])


def same_size_rows(
    index: Index, measures: Measures, query: ShapeQuery, count: int, allowed: np.ndarray | None
) -> np.ndarray:
    """Returns the ascending rows of the nearest shapes whose extents are all within 8% of the query's."""
    if query.shape is None:
        raise UserError(f"The query's size cannot be measured. {measures.geometry_store.trouble}")
    # Measuring a box reads the mesh, so the stored moments say which boxes to measure, and in what order.
    spreads = measures.invariants[:, :3] - query.invariants[:3]
    mismatch = np.abs(spreads + np.log(measures.radii / query.radius)[:, None]).max(axis=1)
    if query.row is not None:
        mismatch[query.row] = np.inf
    if allowed is not None:
        mismatch[~allowed] = np.inf
    likely = np.flatnonzero(mismatch < LIKELY_SPREAD)
    unlikely = np.flatnonzero((mismatch >= LIKELY_SPREAD) & (mismatch < POSSIBLE_SPREAD))
    unlikely = unlikely[highest(-mismatch[unlikely], max(MOST_UNLIKELY, 2 * count))[0]]
    by_descriptor = likely[np.argsort(-(index.descriptors[likely] @ query.descriptor), kind="stable")]
    by_invariants = likely[np.argsort(-_nearness(measures, query)[likely], kind="stable")]
    return np.union1d(
        _first_of_same_size(measures, query, np.r_[by_descriptor, unlikely], count),
        _first_of_same_size(measures, query, by_invariants, count // 2),
    )


def _first_of_same_size(measures: Measures, query: ShapeQuery, rows: np.ndarray, count: int) -> np.ndarray:
    found, floor = rows[:0], FLAT * query.extents[0]
    while len(found) < count and len(rows):
        some, rows = np.split(rows, [max(BOXES_AT_ONCE, count - len(found))])
        ratios = (measures.boxes.extents(some) + floor) / (query.extents + floor)
        found = np.r_[found, some[(np.abs(np.log(ratios)) < SAME_SIZE).all(axis=1)]]
    return found[:count]


def _nearness(measures: Measures, query: ShapeQuery) -> np.ndarray:
    """Returns minus the squared distance of each shape's invariants from the query's, plus a constant."""
    return measures.invariants @ (2 * query.invariants) - measures.squared_invariants
