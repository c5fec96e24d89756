"""How long and how finely to train: the settings, with the gaps filled from the size of the data."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pipeline.config import MethodSettings
from pipeline.errors import UserError
from pipeline.shapes.operators import SITES

FEWEST_SHAPES = 2
VIEW_POINTS = {
    ("pointnet", "cloud"): 160,
    ("monet", "cloud"): 256,
    ("monet", "surface"): 32,
    ("monet", "graph"): 96,
    ("diffusion", "cloud"): 96,
    ("diffusion", "surface"): 96,
}
BATCH = 64
# An epoch is one pass over the shapes, or several where one would be fewer steps than this.
FEWEST_STEPS = 10
FEWEST_EPOCHS = 6
# Of the usual steps. Surfaces are seen whole, and are learned sooner than crops.
STEP_SHARES = {"cloud": 1, "surface": 1 / 3, "graph": 0.4}
# Of recipe=correspondence. Each shape costs a refined map an epoch, and every worker holds them all.
PAIR_EPOCHS, PAIRS_IN_EPOCH, PAIR_POINTS, MOST_PAIRED = 6, 300, 512, 200
# Every described shape is matched with each landmark of the atlas. Too few make no neighbour graph.
FEWEST_LANDMARKS, LANDMARKS = 32, 8192


@dataclass(frozen=True)
class Plan:
    shapes: int
    epochs: int
    steps: int  # in an epoch
    batch: int  # over all workers
    points: int
    crop: float
    sizes: tuple[int, ...]  # of the clusterings; the first is also the number of groups
    landmarks: int = 0

    @classmethod
    def of(cls, settings: MethodSettings, shapes: int) -> Plan:
        if shapes < FEWEST_SHAPES:
            raise UserError(
                f"There {'is 1 distinct shape' if shapes else 'are no shapes'} to train on, and clustering "
                f"needs {FEWEST_SHAPES} (it learns from about 50). Identical shapes count once, and test "
                "shapes only with split=none."
            )
        if settings.clusters and settings.clusters > shapes:
            raise UserError(
                f"clusters={settings.clusters} is more than the {shapes:,} distinct shapes to train on: "
                "ask for fewer, or leave it unset."
            )
        sizes, landmarks = _sizes(settings, shapes), _landmarks(settings, shapes)
        if settings.recipe == "correspondence":
            batch, points = settings.batch or 2, min(settings.points or PAIR_POINTS, SITES)
            steps = math.ceil(2 * PAIRS_IN_EPOCH / batch)
            return PairPlan(shapes, settings.epochs or PAIR_EPOCHS, steps, batch, points, 1, sizes)
        batch = settings.batch or min(BATCH, max(shapes, 8))
        steps = max(math.ceil(shapes / batch), FEWEST_STEPS)
        budget = _step_budget(shapes, landmarks) * STEP_SHARES[settings.domain or "cloud"]
        epochs = settings.epochs or max(round(budget / steps), FEWEST_EPOCHS)
        crop = settings.crop or _usual_crop(settings)
        points = settings.points or VIEW_POINTS[settings.encoder, settings.domain or "cloud"]
        return cls(shapes, epochs, steps, batch, points, crop, sizes, landmarks)

    def batch_of_worker(self, workers: int) -> int:
        return max(math.ceil(self.batch / workers), 4)  # Batch norm needs a few.

    def learning_rate_share(self, step: int) -> float:
        """A linear warm-up over the first tenth, into a cosine."""
        done = (step + 1) / (self.epochs * self.steps + 1)
        return min(10 * done, 0.5 + 0.5 * math.cos(math.pi * done))


class PairPlan(Plan):
    def batch_of_worker(self, workers: int) -> int:
        """In shapes that each bring their partner."""
        return math.ceil(self.batch / 2 / workers)


def _step_budget(shapes: int, landmarks: int) -> float:
    """500 steps for a few hundred shapes, then growing with the square root. An atlas needs fewer."""
    return min(10 * shapes, max(500, (20 if landmarks else 29) * math.sqrt(shapes)))


def _usual_crop(settings: MethodSettings) -> float:
    if settings.domain == "surface":  # Each point's input depends on the whole shape: a crop hides nothing.
        return 1
    return 0.3 if settings.pose == "aligned" or settings.domain == "graph" else 0.5


def _landmarks(settings: MethodSettings, shapes: int) -> int:
    in_space = settings.domain in (None, "cloud") and settings.recipe != "correspondence"
    if settings.atlas and not in_space:
        raise UserError(
            f"atlas={settings.atlas} matches rigid shapes, so it needs domain=cloud: leave it unset."
        )
    if settings.atlas and settings.atlas < FEWEST_LANDMARKS:
        raise UserError(
            f"atlas={settings.atlas} is too few shapes: give {FEWEST_LANDMARKS} or more, or 0 for none."
        )
    # DeepCluster stays the published method.
    usual = LANDMARKS if in_space and settings.recipe == "prototypes" else 0
    most = usual if settings.atlas is None else settings.atlas
    return min(shapes, most) if shapes >= FEWEST_LANDMARKS else 0


def _sizes(settings: MethodSettings, shapes: int) -> tuple[int, ...]:
    if settings.clusterer == "pic":  # It finds its own number: this is only a limit.
        return (settings.clusters or max(2, min(shapes // 4, 4096)),)
    # Poses of one object are a small, tight family, and coarse clusters would teach the network to mix them.
    tight = settings.domain == "surface" and settings.recipe == "prototypes"
    usual = max(2, round(math.sqrt(shapes) / (1 if tight else 2)), min(8, shapes // 6))
    if settings.recipe == "deepcluster":
        return (settings.clusters or max(2, min(3 * usual, shapes // 4)),)
    k = settings.clusters or usual
    coarse, fine = max(k // 3, min(k, 8)), max(k, min(3 * k, shapes // 2))
    return tuple(dict.fromkeys((k, fine) if tight else (k, coarse, fine)))
