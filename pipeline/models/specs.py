"""An encoder's spec holds what is known about it before it is built. Nothing here imports torch."""

from dataclasses import dataclass

from pipeline.config import Domain, MethodSettings, Pooling
from pipeline.errors import UserError
from pipeline.geometry.operators import CLOUD_SPECTRUM, GEODESICS, SPECTRUM, STORED_SITES, Operator
from pipeline.plugins import is_reference


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    domain: Domain
    network: str  # The `Encoder` subclass, as `module:Name`.
    view_points: int
    operator: Operator | None = None  # What it needs of a shape beside the sampled cloud.
    pooling: Pooling = "max"
    recipe: str | None = None  # The one recipe that it serves, if its local descriptors match points.
    reads_pictures: bool = False

    @property
    def matches_points(self) -> bool:
        return self.recipe is not None


ENCODERS = (
    EncoderSpec(
        "diffusion",
        "surface",
        "pipeline.correspondence.network:SiteDiffusion",
        512,
        STORED_SITES,
        recipe="correspondence",
    ),
    EncoderSpec("pointnet", "cloud", "pipeline.models.encoders.pointnet:PointNet", 128),
    EncoderSpec("views", "cloud", "pipeline.models.encoders.views:Views", 16, reads_pictures=True),
    EncoderSpec("monet", "cloud", "pipeline.models.encoders.monet_clouds:CloudMoNet", 256),
    EncoderSpec(
        "monet", "surface", "pipeline.models.encoders.monet_surfaces:SurfaceMoNet", 32, GEODESICS, "mean"
    ),
    EncoderSpec("monet", "graph", "pipeline.models.encoders.graphs:GraphMoNet", 96),
    EncoderSpec(
        "diffusion", "cloud", "pipeline.models.encoders.diffusion:CloudDiffusion", 96, CLOUD_SPECTRUM
    ),
    EncoderSpec("diffusion", "surface", "pipeline.models.encoders.diffusion:Diffusion", 96, SPECTRUM, "mean"),
)
OWN_VIEW_POINTS = 160


def specs_for(settings: MethodSettings) -> list[EncoderSpec]:
    """Returns a spec for each domain in which the settings' encoder serves their recipe.

    A user's own encoder always reads clouds.
    """
    if is_reference(settings.encoder):
        return [EncoderSpec(settings.encoder, "cloud", settings.encoder, OWN_VIEW_POINTS)]
    recipe = settings.recipe if any(spec.recipe == settings.recipe for spec in ENCODERS) else None
    return [spec for spec in ENCODERS if (spec.name, spec.recipe) == (settings.encoder, recipe)]


def spec_for(settings: MethodSettings) -> EncoderSpec:
    """Returns the spec for the settings' domain, or the encoder's first spec if they name no domain."""
    for spec in specs_for(settings):
        if settings.domain in (None, spec.domain):
            return spec
    able = sorted({spec.name for spec in ENCODERS if spec.domain == settings.domain})
    raise UserError(f"domain={settings.domain} needs {' or '.join(f'encoder={name}' for name in able)}.")
