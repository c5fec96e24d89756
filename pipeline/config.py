"""Every setting, with its default and its range."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipeline.errors import UserError
from pipeline.plugins import REFERENCE, is_reference

Pose = Literal["any", "upright", "aligned"]
Domain = Literal["cloud", "surface", "graph"]
Pooling = Literal["max", "mean", "bag"]
Axis = Literal["x", "y", "z"]
Unit = Literal["um", "mm", "cm", "m", "in", "ft"]
PRESETS = Path(__file__).with_name("presets")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def within(cls, settings: Section) -> Self:
        """This section's share of `settings`."""
        return cls(**settings.model_dump(include=set(cls.model_fields)))

    @classmethod
    def load(cls, file: Path | None = None, overrides: Sequence[str] = ()) -> Self:
        """Defaults, then the YAML file or the preset of that name, then `key=value` overrides."""
        return cls.checked(_read_file(file) | parse_overrides(overrides))

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError("\n".join(cls._explain(fault) for fault in error.errors())) from None

    @classmethod
    def _explain(cls, fault: Any) -> str:
        key = str(fault["loc"][0])
        if fault["type"] == "string_pattern_mismatch":
            return f"{key}={fault['input']}: give {str(cls.model_fields[key].description).lower()}."
        if fault["type"] not in ("extra_forbidden", "invalid_key"):
            return f"{key}={fault['input']}: {fault['msg']}."
        if close := difflib.get_close_matches(key, cls.model_fields, n=1):
            return f"Unknown setting '{key}'. Did you mean '{close[0]}'?"
        return f"Unknown setting '{key}'. The settings are: {', '.join(sorted(cls.model_fields))}."


class PrepareSettings(Section):
    """How files become a data set."""

    samples: int = Field(2048, ge=64, le=16384, description="Points stored for each shape")
    units: Unit = Field("mm", description="The unit of files whose format states none")
    labels: str = Field("auto", description="`auto`, `none`, `folders`, or a CSV file of `id,label`")
    split: str = Field("auto", description="`auto`, `none`, `folders`, or a CSV file of `id,split`")
    meshes: bool = Field(True, description="Store each surface, for duplicates and pictures")
    max_file_mb: int = Field(2048, ge=1, description="Larger files are refused")
    max_faces: int = Field(30_000_000, ge=1, description="Meshes with more faces are refused")
    max_expansion: int = Field(200, ge=1, description="How many times its size an archive may unpack to")
    read_seconds: float = Field(300, gt=0, description="A file that takes longer to read is refused")


class ModelSettings(Section):
    """What a model is. With `init`, these come from that model."""

    encoder: str = Field(
        "pointnet", description="pointnet, monet, diffusion, views, or your own as module:Class"
    )
    domain: Domain | None = Field(None, description="What it convolves on; `surface` overlooks bending")
    pooling: Pooling | None = Field(None, description="From local to global features")
    recipe: Literal["prototypes", "deepcluster", "correspondence"] = Field(
        "prototypes", description="How it is trained"
    )
    pose: Pose = Field("any", description="Which rotations of a shape leave its descriptor the same")
    up: Axis = Field("z", description="The axis that `pose=upright` rotates about")
    points: int | None = Field(
        None, ge=16, description="Points in a described shape; else all that are stored"
    )
    measured: bool | None = Field(None, description="Each point also has its walls, depth and bending")
    pictures: float = Field(0, ge=0, description="The weight of an image model's features in a descriptor")
    faces: float = Field(0, ge=0, description="The weight of a mesh's bag of faces in a descriptor")
    image_model: str = Field("facebook/dinov2-small", description="Its name on Hugging Face, or its folder")
    image_digest: str | None = Field(
        None, pattern="^[0-9a-f]{16}$", description="The 16 digits that identify its weights"
    )
    hidden_width: int = Field(64, ge=8, description="Of the narrow layers of pointnet and diffusion")
    pooled_width: int | None = Field(None, ge=256, description="Of the layer that is pooled over the points")
    head_hidden_width: int | None = Field(None, ge=8, description="Of the projection head's hidden layer")
    head_width: int | None = Field(None, ge=8, description="Of the features that are clustered")


class AtlasSettings(Section):
    """The atlas, which embeds a shape among the training shapes that it matches."""

    atlas: int | None = Field(
        None, ge=0, le=16384, description="The most landmarks that it keeps; 0 for none"
    )
    atlas_neighbours: int | None = Field(
        None, ge=2, le=30, description="Of each shape in the neighbour graph"
    )
    atlas_weight: float = Field(1.5, ge=0, description="Of the diffused embedding, against the shape's own")
    atlas_outline: float = Field(0.5, ge=0, description="Of the grid in a descriptor, against the encoder's")
    atlas_encoder_share: float = Field(0.2, ge=0, le=1, description="Of the encoder in a similarity")
    atlas_hubness: float = Field(
        0.5, ge=0, description="How much of a landmark's usual similarity is taken off"
    )
    atlas_diffusion: float = Field(2, ge=0, description="Rounds of diffusion, per root of the landmarks")
    atlas_fade: float = Field(0.4, ge=0, description="The excess distance at which the embedding is gone")
    atlas_noise: float = Field(0.01, gt=0, description="The distance that sampling alone may add")
    grid_cells: int = Field(6, ge=2, le=12, multiple_of=2, description="Along each axis of a shape's grid")
    grid_blur: float = Field(0.45, gt=0, description="How far a point is spread, in cells")
    grid_stretch: float = Field(0.7, ge=0, le=1, description="How far a shape's box is stretched to a cube")
    grid_outliers: float = Field(0.002, ge=0, lt=0.5, description="The share of points left beyond each end")


class TeacherSettings(Section):
    """The teachers, whose features are clustered with the network's. Each has a weight against its 1."""

    teachers: bool | None = Field(None, description="Whether any is asked; else with prototypes on clouds")
    grid_teacher: float = Field(2, ge=0, description="Knows the outline, as the atlas does")
    bag_teacher: float = Field(1, ge=0, description="Knows how often each kind of point occurs")
    face_teacher: float = Field(2.5, ge=0, description="Knows a mesh's planes, cylinders and cones")
    picture_teacher: float | None = Field(None, ge=0, description="The image model; else 2 if it is in use")


class TrainingSettings(Section):
    """How it learns. A setting left unset follows the recipe and the size of the data."""

    init: str | None = Field(None, description="A run or a model whose weights training starts from")
    epochs: int | None = Field(None, ge=0, description="Rounds of clustering and training; 0 only describes")
    batch: int | None = Field(None, ge=4, description="Shapes in a step, over all workers")
    learning_rate: float | None = Field(None, gt=0, description="The peak of the schedule")
    weight_decay: float = Field(0.05, ge=0, description="Of AdamW and Muon")
    clusterer: str = Field(
        "kmeans",
        pattern=f"^(kmeans|pic|sinkhorn)$|{REFERENCE}",
        description="kmeans, pic, sinkhorn, or your own as module:function",
    )
    clusters: int | None = Field(None, ge=2, description="Pseudo-labels in training, and groups after it")
    loss: str | None = Field(None, pattern=REFERENCE, description="Your own, as module:Name")
    temperature: float | None = Field(None, gt=0, description="Divides the logits of the recipe's losses")
    cluster_weight: float = Field(1, ge=0, description="Of the pseudo-labels' loss, in recipe=prototypes")
    contrast_weight: float = Field(
        0.2, ge=0, description="Of InfoNCE between two views, in recipe=prototypes"
    )
    augmentation: str | None = Field(None, pattern=REFERENCE, description="Your own, as module:function")
    view_points: int | None = Field(None, ge=16, description="Points in a training view")
    crop: float | None = Field(None, gt=0, le=1, description="The least share of a shape that a view keeps")
    stretch: float = Field(0.25, ge=0, lt=1, description="How far a view may stretch each axis")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the weights, the views and k-means")


class MethodSettings(AtlasSettings, TeacherSettings, TrainingSettings, ModelSettings):
    """Everything that decides the descriptors. A run is never resumed with other values of these."""

    @property
    def own_code(self) -> list[str]:
        """The user's classes and functions that these settings name."""
        return [
            name
            for name in (self.encoder, self.loss, self.augmentation, self.clusterer)
            if name and is_reference(name)
        ]


class RuntimeSettings(Section):
    """Where the work runs. A run may resume with other values of these."""

    workers: int | None = Field(None, ge=1, description="Training workers: one a GPU, else one")
    threads: int | None = Field(None, ge=1, description="CPU cores of each worker: an equal share of all")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where training runs")
    accelerate: Literal["auto", "always", "never"] = Field(
        "auto",
        description="On a GPU: CUDA graphs, and for long runs Triton kernels and overlapped clustering",
    )
    tracking_uri: str | None = Field(None, description="Else `MLFLOW_TRACKING_URI`, else `./mlflow.db`")
    experiment: str = Field("shapecluster", min_length=1, description="The MLflow experiment")
    checkpoint_seconds: float = Field(60, ge=0, description="The least time between two checkpoints")
    collective_seconds: int = Field(1800, ge=1, description="How long a worker waits for the others")
    restarts: int = Field(3, ge=0, description="Lost workers or nodes that a run survives")


class Settings(PrepareSettings, MethodSettings, RuntimeSettings):
    """All of them: one file or command line serves `prepare` and `train` alike."""


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Values stay text for pydantic to convert, so that a path or a name is never reinterpreted."""
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"'{override}' is not a setting: write key=value.")
        values[key] = None if value == "null" else value
    return values


def _read_file(file: Path | None) -> dict[Any, Any]:
    if file is None:
        return {}
    presets = {preset.stem: preset for preset in PRESETS.glob("*.yaml")}
    if not file.is_file() and str(file) in presets:
        file = presets[str(file)]
    elif not file.exists():
        names = ", ".join(sorted(presets))
        raise UserError(
            f"Cannot read the settings in {file}: there is no such file. The presets are {names}."
        )
    try:
        with file.open("rb") as stream:
            content = OmegaConf.load(stream)
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read the settings in {file}: {error}") from None
    if not isinstance(content, DictConfig):
        raise UserError(f"{file} must hold `key: value` lines.")
    return dict(content.items_ex(resolve=False))
