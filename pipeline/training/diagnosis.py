"""Says plainly when a run went wrong."""

import numpy as np

from pipeline.clustering.health import effective_rank
from pipeline.errors import UserError
from pipeline.models.settings import Resolved
from pipeline.runs.plan import Plan

LEAST_ENTROPY = 0.5
LEAST_RANK = 2.0


def diverged(settings: Resolved) -> UserError:
    return UserError(
        "Training diverged: the loss or the features are NaN or infinite. "
        f"Train in a new folder, with a learning_rate below {settings.learning_rate:g}."
    )


def collapse(metrics: dict[str, float], plan: Plan) -> str | None:
    """Describes how an epoch's clustering collapsed, or returns None if it did not."""
    return (
        _mostly_empty(metrics["repaired"], sum(plan.cluster_counts))
        or _lopsided(metrics["entropy"])
        or _all_alike(metrics["effective_rank"], plan)
    )


def _mostly_empty(empty: float, clusters: int) -> str | None:
    return f"k-means left {empty:.0f} of {clusters} clusters empty" if empty > clusters / 2 else None


def _lopsided(entropy: float) -> str | None:
    if entropy < LEAST_ENTROPY:
        return f"a few clusters hold nearly every shape (size entropy {entropy:.2f})"
    return None


def _all_alike(rank: float, plan: Plan) -> str | None:
    if rank < min(LEAST_RANK, plan.shapes / 4):
        return f"the features are all alike (effective rank {rank:.1f})"
    return None


def warnings(
    last_epoch: dict[str, float], descriptors: np.ndarray, groups: np.ndarray, plan: Plan, centroids: int = 0
) -> list[str]:
    """Returns a warning if the run collapsed. `centroids` counts the groups found, if not the plan's."""
    found, centroids = [], centroids or plan.cluster_counts[0]
    # The last epoch clustered before it trained, so the result is looked at too. Its groups may be
    # lopsided: a catalogue may well be mostly copies of one washer.
    if how := (
        collapse(last_epoch, plan)
        or _mostly_empty(centroids - len(np.unique(groups)), centroids)
        or _all_alike(effective_rank(descriptors), plan)
    ):
        found.append(
            f"Training collapsed: {how}. Do not rely on these descriptors. Unless the shapes really are "
            "all alike, train again with fewer clusters or a lower learning_rate."
        )
    return found
