"""Says plainly when a run went wrong."""

from pipeline.training.plan import Plan

ENOUGH_SHAPES = 50
LEAST_ENTROPY = 0.5
LEAST_RANK = 2.0


def collapse(figures: dict[str, float], plan: Plan) -> str | None:
    """How an epoch's clustering collapsed, if it did."""
    if figures["repaired"] > sum(plan.sizes) / 2:
        return f"k-means left {figures['repaired']:.0f} of {sum(plan.sizes)} clusters empty"
    if figures["entropy"] < LEAST_ENTROPY:
        return f"a few clusters hold nearly every shape (size entropy {figures['entropy']:.2f})"
    if figures["effective_rank"] < min(LEAST_RANK, plan.shapes / 4):
        return f"the features are all alike (effective rank {figures['effective_rank']:.1f})"
    return None


def warnings(history: list[dict[str, float]], plan: Plan) -> list[str]:
    found = []
    if how := collapse(history[-1], plan):
        found.append(
            f"Training collapsed: {how}. Do not rely on these descriptors. Unless the shapes really are "
            "all alike, train again with fewer clusters or a lower learning_rate."
        )
    if plan.shapes < ENOUGH_SHAPES:
        found.append(
            f"Only {plan.shapes} distinct shapes were trained on; learning needs about {ENOUGH_SHAPES}."
        )
    return found
