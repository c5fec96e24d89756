"""The method's settings, with every default filled in that does not depend on the data."""

from __future__ import annotations

from pipeline.config import Domain, MethodSettings, Pooling
from pipeline.models.specs import EncoderSpec, spec_for

RECIPE_DEFAULTS: dict[str, dict[str, float]] = {
    "prototypes": {"head_width": 128, "head_hidden_width": 1024, "temperature": 0.25},
    "deepcluster": {"head_width": 256, "head_hidden_width": 512, "temperature": 1.0},
    "correspondence": {"head_width": 128, "head_hidden_width": 1024, "temperature": 0.05},
}
FEWEST_LANDMARKS = 32  # Fewer make no neighbour graph.
LEARNING_RATE = 5e-3
# The full rate would throw away the weights of a warm start within its first steps.
WARM_LEARNING_RATE = LEARNING_RATE / 25


class Resolved(MethodSettings):
    """A model stores these, so that retuning a default changes no stored descriptor."""

    domain: Domain
    pooling: Pooling
    batch: int | None = None  # A task may plan fewer shapes than a user may ask for.
    view_points: int
    crop: float
    learning_rate: float
    temperature: float
    head_width: int
    head_hidden_width: int
    atlas: int  # The number of its landmarks.

    @classmethod
    def of(cls, settings: MethodSettings) -> Resolved:
        spec = spec_for(settings)
        defaults = RECIPE_DEFAULTS[settings.recipe] | {
            "domain": spec.domain,
            "pooling": spec.pooling,
            "view_points": min(spec.view_points, settings.points or spec.view_points),
            "crop": _usual_crop(spec.domain, settings),
            "learning_rate": WARM_LEARNING_RATE if settings.init else LEARNING_RATE,
            "atlas": 0,
        }
        given = settings.model_dump(include=set(MethodSettings.model_fields), exclude_none=True)
        return Resolved.checked(defaults | given)

    @property
    def spec(self) -> EncoderSpec:
        return spec_for(self)


def landmark_count(most: int, shapes: int) -> int:
    """Returns how many landmarks an atlas of this many training shapes has, or 0 if it gets no atlas."""
    return min(shapes, most) if shapes >= FEWEST_LANDMARKS else 0


def _usual_crop(domain: Domain, settings: MethodSettings) -> float:
    if domain == "surface":  # Each point's input depends on the whole shape, so a crop would hide nothing.
        return 1
    return 0.3 if settings.pose == "aligned" or domain == "graph" else 0.5
