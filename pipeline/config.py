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

Pose = Literal["any", "upright", "aligned"]
Domain = Literal["cloud", "surface", "graph"]
Axis = Literal["x", "y", "z"]
Unit = Literal["um", "mm", "cm", "m", "in", "ft"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def within(cls, settings: Section) -> Self:
        """This section's share of `settings`."""
        return cls(**settings.model_dump(include=set(cls.model_fields)))

    @classmethod
    def load(cls, file: Path | None = None, overrides: Sequence[str] = ()) -> Self:
        """Defaults, then the YAML file, then `key=value` overrides."""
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


class MethodSettings(Section):
    """What is learned. A setting left unset follows the size of the data."""

    encoder: Literal["pointnet", "monet", "diffusion"] = Field(
        "pointnet", description="The network that describes a shape"
    )
    domain: Domain | None = Field(None, description="What it convolves on; `surface` overlooks bending")
    pooling: Literal["max", "mean", "bag"] | None = Field(None, description="From local to global features")
    recipe: Literal["prototypes", "deepcluster", "correspondence"] = Field(
        "prototypes", description="How it is trained"
    )
    clusterer: Literal["kmeans", "pic", "sinkhorn"] = Field(
        "kmeans", description="What makes the pseudo-labels"
    )
    clusters: int | None = Field(None, ge=2, description="Pseudo-labels in training, and groups after it")
    pose: Pose = Field("any", description="Which turns of a shape leave its descriptor the same")
    up: Axis = Field("z", description="The axis that `pose=upright` turns about")
    points: int | None = Field(
        None, ge=16, description="Points in a training view; when set, also in a described shape"
    )
    epochs: int | None = Field(None, ge=1, description="Rounds of clustering and training")
    batch: int | None = Field(None, ge=4, description="Shapes in a step, over all workers")
    learning_rate: float = Field(5e-3, gt=0, description="The peak of the schedule")
    crop: float | None = Field(None, gt=0, le=1, description="The least share of a shape that a view keeps")
    stretch: float = Field(0.25, ge=0, lt=1, description="How far a view may stretch each axis")
    atlas: int | None = Field(
        None, ge=0, le=16384, description="The most training shapes that a shape is placed among; 0 for none"
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the weights, the views and k-means")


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
    try:
        with file.open("rb") as stream:
            content = OmegaConf.load(stream)
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read the settings in {file}: {error}") from None
    if not isinstance(content, DictConfig):
        raise UserError(f"{file} must hold `key: value` lines.")
    return dict(content.items_ex(resolve=False))
