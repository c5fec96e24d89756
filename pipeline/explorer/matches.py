"""The two scenes of a pair that is matched point for point."""

from typing import Any

import numpy as np

from pipeline.correspondence.maps import Correspondence
from pipeline.explorer.scenes import Stage
from pipeline.geometry.procrustes import orthogonal_procrustes

GREY = 200


def matched_scenes(found: Correspondence, pose: np.ndarray, sizes: list[float]) -> dict[str, Any]:
    """The first shape is in `pose`, and the second is turned as the map says, so that both face one way."""
    (a, b), colours, weights = found.shapes, found.colours(), found.confidence[:, None]
    starts, ends = a.vertices, b.vertices[found.vertices]
    centre = (weights * starts).sum(0) / weights.sum()
    rotation = orthogonal_procrustes(ends.T @ (weights * (starts - centre)), handedness=1)
    stages = Stage.of(a, pose), Stage.of(b, rotation @ pose)
    scenes = list(map(Stage.scene, stages, found.shapes, sizes, colours))
    faded = stages[0].scene(a, sizes[0], weights * colours[0] + (1 - weights) * GREY)["colours"]
    return {"scenes": scenes, "faded": faded, "sure": found.sure_share}
