"""An encoder of pictures (Su et al. 2015). The image model is frozen, so only the head is trained."""

from torch import Tensor, nn

from pipeline.errors import UserError
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.encoder import Encoder
from pipeline.models.image_model import PICTURE_WIDTH
from pipeline.models.settings import Resolved


class Views(Encoder):
    """Averages the image model's features over a shape's renders."""

    def __init__(self, settings: Resolved) -> None:
        nn.Module.__init__(self)  # It has no wide layer.
        self.width = PICTURE_WIDTH

    def local(self, batch: Clouds) -> Tensor:
        raise UserError("encoder=views describes whole shapes, and not their points. `-c best` does both.")

    def forward(self, batch: Clouds) -> Tensor:  # type: ignore[override]
        assert batch.pictures is not None
        return batch.pictures.mean(1)
