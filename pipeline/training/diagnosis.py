"""Says plainly when a run went wrong."""

from dataclasses import replace

import numpy as np

from pipeline.clustering.health import effective_rank
from pipeline.config import MethodSettings
from pipeline.errors import UserError
from pipeline.training.plan import Plan

ENOUGH_SHAPES = 50
LEAST_ENTROPY = 0.5
LEAST_RANK = 2.0


def diverged(settings: MethodSettings) -> UserError:
    return UserError(
        "Training diverged: the loss or the features are NaN or infinite. "
        f"Train in a new folder, with a learning_rate below {settings.learning_rate:g}."
    )


def collapse(figures: dict[str, float], plan: Plan) -> str | None:
    """How an epoch's clustering collapsed, if it did."""
    if figures["repaired"] > sum(plan.sizes) / 2:
        return f"k-means left {figures['repaired']:.0f} of {sum(plan.sizes)} clusters empty"
    if figures["entropy"] < LEAST_ENTROPY:
        return f"a few clusters hold nearly every shape (size entropy {figures['entropy']:.2f})"
    if figures["effective_rank"] < min(LEAST_RANK, plan.shapes / 4):
        return f"the features are all alike (effective rank {figures['effective_rank']:.1f})"
    return None


def warnings(
    last_epoch: dict[str, float], descriptors: np.ndarray, groups: np.ndarray, plan: Plan
) -> list[str]:
    found = []
    # The last epoch clustered before it trained, so the descriptors are looked at too.
    final = {
        "repaired": plan.sizes[0] - len(np.unique(groups)),
        "entropy": 1.0,  # A catalogue may well be mostly copies of one washer.
        "effective_rank": effective_rank(descriptors),
    }
    if how := collapse(last_epoch, plan) or collapse(final, replace(plan, sizes=plan.sizes[:1])):
        found.append(
            f"Training collapsed: {how}. Do not rely on these descriptors. Unless the shapes really are "
            "all alike, train again with fewer clusters or a lower learning_rate."
        )
    if plan.shapes < ENOUGH_SHAPES:
        found.append(
            f"Only {plan.shapes} distinct shapes were trained on; learning needs about {ENOUGH_SHAPES}."
        )
    return found
