"""The method's settings, with every default filled in that does not depend on the data."""

from __future__ import annotations

from pipeline.config import Domain, MethodSettings, Pooling
from pipeline.geometry.operators import FACES, MEASURED, Operator, Operators
from pipeline.models.image_model import Pictures
from pipeline.models.specs import EncoderSpec, spec_for
from pipeline.plugins import is_reference

RECIPE_DEFAULTS: dict[str, dict[str, float]] = {
    "prototypes": {"head_width": 128, "head_hidden_width": 1024, "temperature": 0.25},
    "deepcluster": {"head_width": 256, "head_hidden_width": 512, "temperature": 1.0},
    "correspondence": {"head_width": 128, "head_hidden_width": 1024, "temperature": 0.05},
}
FEWEST_LANDMARKS = 32  # Fewer make no neighbour graph.
PICTURE_TEACHER = 2
TEMPERATURE_WITH_TEACHERS = 0.3
# Teachers see whole shapes, and a small crop would hide what they go by.
TAUGHT_CROP = 0.9
LEARNING_RATE = 5e-3
# The full rate would throw away the weights of a warm start within its first steps.
WARM_LEARNING_RATE = LEARNING_RATE / 25


class Resolved(MethodSettings):
    """A model stores these, so that retuning a default changes no stored descriptor."""

    domain: Domain
    pooling: Pooling
    batch: int | None = None  # A task may plan fewer shapes than a user may ask for.
    pooled_width: int
    view_points: int
    crop: float
    learning_rate: float
    temperature: float
    head_width: int
    head_hidden_width: int
    atlas: int  # The number of its landmarks.
    atlas_neighbours: int
    measured: bool = False
    teachers: bool = False
    picture_teacher: float = 0

    @classmethod
    def of(cls, settings: MethodSettings) -> Resolved:
        spec = spec_for(settings)
        # DeepCluster stays the published method.
        is_usual = spec.domain == "cloud" and settings.recipe == "prototypes"
        is_taught = is_usual if settings.teachers is None else settings.teachers
        reads_pictures = bool(settings.pictures or spec.reads_pictures)
        usual = RECIPE_DEFAULTS[settings.recipe]
        defaults = usual | {
            "domain": spec.domain,
            "pooling": spec.pooling,
            "view_points": min(spec.view_points, settings.points or spec.view_points),
            "temperature": TEMPERATURE_WITH_TEACHERS if is_usual and is_taught else usual["temperature"],
            "pooled_width": 512 if is_usual else 1024,
            "crop": TAUGHT_CROP if is_taught else _usual_crop(spec.domain, settings),
            "learning_rate": WARM_LEARNING_RATE if settings.init else LEARNING_RATE,
            "atlas": 0,
            # With pictures to go by, more of a shape's neighbours are of its kind.
            "atlas_neighbours": 22 if reads_pictures else 16,
            "measured": is_usual and not is_reference(settings.encoder),
            "teachers": is_taught,
            "picture_teacher": PICTURE_TEACHER * reads_pictures,
        }
        given = settings.model_dump(include=set(MethodSettings.model_fields), exclude_none=True)
        return Resolved.checked(defaults | given)

    @property
    def spec(self) -> EncoderSpec:
        return spec_for(self)

    @property
    def reads_pictures(self) -> bool:
        return bool(self.pictures) or self.spec.reads_pictures

    @property
    def needs_image_model(self) -> bool:
        return self.reads_pictures or "picture" in self.teacher_weights

    @property
    def teacher_weights(self) -> dict[str, float]:
        """The teachers that are asked, by name."""
        weights = {name: getattr(self, f"{name}_teacher") for name in ("grid", "bag", "face", "picture")}
        return {name: weight for name, weight in weights.items() if weight and self.teachers}

    @property
    def operators(self) -> Operators:
        """What the model needs of a shape, beside its cloud, to describe it."""
        needed = {MEASURED: self.measured, FACES: self.faces, self.picture_operator: self.reads_pictures}
        return tuple(filter(None, [self.spec.operator, *(each for each in needed if needed[each])]))

    @property
    def training_operators(self) -> Operators:
        """The `operators`, and those that only the teachers need."""
        of_teachers = {"face": FACES, "picture": self.picture_operator}
        asked = (operator for name, operator in of_teachers.items() if name in self.teacher_weights)
        return tuple(dict.fromkeys((*self.operators, *asked)))

    @property
    def picture_operator(self) -> Operator:
        return Pictures(self.image_model, self.image_digest or "", self.pose, self.up).operator


def landmark_count(most: int, shapes: int) -> int:
    """Returns how many landmarks an atlas of this many training shapes has, or 0 if it gets no atlas."""
    return min(shapes, most) if shapes >= FEWEST_LANDMARKS else 0


def _usual_crop(domain: Domain, settings: MethodSettings) -> float:
    if domain == "surface":  # Each point's input depends on the whole shape, so a crop would hide nothing.
        return 1
    return 0.3 if settings.pose == "aligned" or domain == "graph" else 0.5
