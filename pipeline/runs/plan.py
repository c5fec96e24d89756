"""A run's settings with every default filled in, including those that depend on the size of the data."""

from __future__ import annotations

import math
from typing import Any

from pipeline.models.settings import Resolved


class Plan(Resolved):
    """The run's task makes the plan once, and `run.json` stores it."""

    epochs: int
    batch: int
    shapes: int  # The distinct ones that are trained on.
    steps: int  # In an epoch.
    cluster_counts: tuple[int, ...]  # One for each clustering of an epoch.

    def learning_rate_at(self, step: int) -> float:
        """Returns the rate at `step`: a linear warm-up over the first tenth, and then a cosine decay."""
        done = (step + 1) / (self.epochs * self.steps + 1)
        return self.learning_rate * min(10 * done, 0.5 + 0.5 * math.cos(math.pi * done))

    @property
    def in_effect(self) -> dict[str, Any]:
        """The settings as `metrics.json` and MLflow show them. Power iteration finds its own clusters."""
        clusters = self.clusters if self.clusterer == "pic" else self.cluster_counts[0]
        return self.model_dump(include=set(Resolved.model_fields)) | {"clusters": clusters}
