"""Scores how well a model matches randomly rotated shapes, beside the untrained one and wave signatures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations
from typing import cast

import numpy as np
import pyarrow as pa
import torch.nn.functional as F
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pipeline.correspondence.described import nearest
from pipeline.correspondence.ground_truth import geodesic_errors, true_vertices
from pipeline.correspondence.matching import Matchable, Solved, overlaid, vertex_map
from pipeline.correspondence.network import Sites, wave_signatures
from pipeline.correspondence.targets import RETURNS_WITHIN
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.splits import Parts, evenly
from pipeline.errors import UserError
from pipeline.geometry.types import Geometry
from pipeline.models.model import Model
from pipeline.runs.score_names import CURVE, Scores

# Every ordered pair of this many shapes is scored. Baselines and round trips take the pairs of fewer.
MOST_SHAPES, FEWER_SHAPES = 20, 8
# Each true point costs a search over the whole target. FAUST's meshes stay below this.
MOST_DISTANCES = 50_000_000
CURVE_ERRORS = np.arange(51) / 200

Maps = dict[tuple[int, int], np.ndarray]


def correspondence_scores(model: Model, dataset: Dataset, table: pa.Table) -> tuple[Scores, list[str]]:
    """Returns scores and warnings for the held-out shapes, or for any shapes if too few are held out."""
    parts = Parts.of(dataset, table)
    shapes = _rotated(dataset, evenly(parts.test if len(parts.test) > 1 else parts.distinct, MOST_SHAPES))
    try:
        truth, warnings = true_vertices(dataset, shapes), []
    except UserError as fault:
        truth, warnings = {}, [f"The ground truth was not used: {fault}."]
    solved = {}
    for row in truth or evenly(np.array(list(shapes)), FEWER_SHAPES).tolist():
        try:
            solved[row] = Solved.of(shapes[row], model.preprocessing)
        except UserError as fault:
            warnings.append(f"{table['id'][row]} was not scored: {fault}.")
    if len(solved) < 2:
        return {}, warnings
    if truth:
        points = max(MOST_DISTANCES // max(len(one.points) for one in solved.values()), 100)
        truth = {row: evenly(truth[row], points) for row in solved}
    few = evenly(np.array(list(solved)), FEWER_SHAPES).tolist()
    scores: Scores = defaultdict(dict)
    found: dict[tuple[str, str], Maps] = {}
    for title, described in _described(model, solved, few, with_signature=bool(truth)):
        maps = _refined_maps(described)
        if len(few) > 2:
            scores["round_trips"][title] = _round_trips(maps, {row: solved[row] for row in few})
        if truth:
            found[title, ""] = {(a, b): vertices[truth[a]] for (a, b), vertices in maps.items()}
            found[title, "_unrefined"] = _nearest_descriptors(described, truth)
    for (title, stage), errors in _errors(found, solved, truth).items():
        scores[f"match_error{stage}"][title] = float(errors.mean())
        scores[CURVE]["error"] = CURVE_ERRORS.tolist()
        scores[CURVE][title + stage] = [round(float((errors <= most).mean()), 5) for most in CURVE_ERRORS]
        scores["match_pairs"][title] = len(found[title, stage])
    return dict(scores), warnings


def _rotated(dataset: Dataset, rows: np.ndarray) -> dict[int, Geometry]:
    shapes = dataset.surfaces(rows) if dataset.has_surfaces else map(Geometry, dataset.clouds(rows)[0])
    rotations = Rotation.random(len(rows), rng=0).as_matrix()
    return {
        row: replace(shape, vertices=shape.vertices @ rotation)
        for row, shape, rotation in zip(rows.tolist(), shapes, rotations)
    }


def _described(
    model: Model, solved: dict[int, Solved], few: list[int], with_signature: bool
) -> Iterator[tuple[str, dict[int, Matchable]]]:
    untrained = Model(model.settings, model.preprocessing).to(model.device)
    for title, scored, rows in (("trained", model, list(solved)), ("untrained", untrained, few)):
        yield title, {row: solved[row].described(scored.local(solved[row].shape)[1]) for row in rows}
    if with_signature:
        signatures = (wave_signatures(cast(Sites, model.batch(solved[row].shape)))[0].cpu() for row in few)
        yield (
            "wave_kernel",
            {row: solved[row].described(F.normalize(one).numpy()) for row, one in zip(few, signatures)},
        )


def _refined_maps(shapes: dict[int, Matchable]) -> Maps:
    """Maps every ordered pair as `match` does. It treats both shapes alike, so one overlay serves both."""
    maps = {}
    for (first, a), (second, b) in combinations(shapes.items(), 2):
        on_a, on_b = overlaid(a, b)
        maps[first, second], maps[second, first] = vertex_map(a, b, on_a, on_b), vertex_map(b, a, on_b, on_a)
    return maps


def _nearest_descriptors(shapes: dict[int, Matchable], truth: dict[int, np.ndarray]) -> Maps:
    maps = {}
    for second, b in shapes.items():
        vertices = b.solved.targets[cKDTree(b.solved.points[b.solved.targets]).query(b.sites.positions)[1]]
        for first in shapes.keys() - {second}:
            a = shapes[first]
            sites, inverse = np.unique(a.solved.sites[truth[first]], return_inverse=True)
            maps[first, second] = vertices[nearest(a.sites.features[sites], b.sites.features)][inverse]
    return maps


def _round_trips(maps: Maps, shapes: dict[int, Solved]) -> float:
    """Returns the share of vertices that come back near their start, by way of two other shapes."""
    shares = []
    for a, b, c in permutations(shapes, 3):
        starts, points = shapes[a].targets, shapes[a].points
        ends = maps[c, a][maps[b, c][maps[a, b][starts]]]
        shares.append((np.linalg.norm(points[ends] - points[starts], axis=1) < RETURNS_WITHIN).mean())
    return float(np.mean(shares))


def _errors(
    found: dict[tuple[str, str], Maps], solved: dict[int, Solved], truth: dict[int, np.ndarray]
) -> dict[tuple[str, str], np.ndarray]:
    """Returns the geodesic errors of each kind of map. Maps onto one shape share its shortest paths."""
    errors = defaultdict(list)
    for row, true in truth.items():
        onto = [
            (kind, vertices) for kind, maps in found.items() for (_, b), vertices in maps.items() if b == row
        ]
        measured = geodesic_errors(solved[row].geometry, true, np.stack([vertices for _, vertices in onto]))
        for (kind, _), of_map in zip(onto, measured):
            errors[kind].append(of_map)
    return {kind: np.concatenate(parts) for kind, parts in errors.items()}
