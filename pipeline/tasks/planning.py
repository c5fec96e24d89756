"""How long and how finely to train, and on which domain, where the settings leave that to the data."""

import math
from pathlib import Path

import numpy as np

from pipeline.config import Domain, MethodSettings
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.domains import are_machined, mostly
from pipeline.errors import UserError
from pipeline.models.image_model import checked_digest
from pipeline.models.settings import FEWEST_LANDMARKS, Resolved, landmark_count
from pipeline.models.specs import specs_for

FEWEST_SHAPES = 2
BATCH = 64
# An epoch is one pass over the shapes, or several where one would be fewer steps than this.
FEWEST_STEPS = 10
FEWEST_EPOCHS = 6
# Of the usual steps. Surfaces are seen whole, and are learned sooner than crops.
STEP_SHARES = {"cloud": 1, "surface": 1 / 3, "graph": 0.4}
# Every described shape is matched with each landmark of the atlas.
LANDMARKS = 8192
MOST_NEIGHBOURS = 25  # With more, the small families of a large collection merge.
RIGID = ("measured", "pictures", "faces", "teachers")  # Settings that only `domain=cloud` has.


def suited_domain(settings: MethodSettings, dataset: Dataset, rows: np.ndarray) -> Domain:
    """Chooses the domain for a data set of 3D shapes, from the `rows` that are trained on."""
    # A surface knows nothing of its pose, so where that is to count, the points in space are needed.
    if settings.pose != "any" or all(spec.domain != "surface" for spec in specs_for(settings)):
        return "cloud"
    if any(getattr(settings, key) for key in RIGID):
        return "cloud"
    if are_machined(dataset, rows):  # They are rigid: along its surface, a bent bracket is a flat plate.
        return "cloud"
    # A scan has a spectrum, but too few points for geodesics.
    kinds = ("mesh", "cloud") if settings.encoder == "diffusion" else ("mesh",)
    return "surface" if mostly(dataset, rows, *kinds) else "cloud"


def require_enough(settings: MethodSettings, shapes: int) -> None:
    if shapes < FEWEST_SHAPES:
        raise UserError(
            f"There {'is 1 distinct shape' if shapes else 'are no shapes'} to train on, and clustering "
            f"needs {FEWEST_SHAPES} (it learns from about 50). Identical shapes count once, and test "
            "shapes only with split=none."
        )
    if settings.clusters and settings.clusters > shapes:
        raise UserError(
            f"clusters={settings.clusters} is more than the {shapes:,} distinct shapes to train on: "
            "ask for fewer, or leave it unset."
        )


def require_cloud(settings: Resolved) -> None:
    for key in RIGID:
        if getattr(settings, key) and settings.domain != "cloud":
            raise UserError(
                f"The setting `{key}` looks at rigid shapes, so it needs domain=cloud: leave it unset."
            )


def image_model(settings: MethodSettings) -> dict[str, str]:
    """Gets the image model, and returns the settings that name it and pin its weights."""
    folder = Path(settings.image_model).expanduser()
    name = str(folder.resolve()) if folder.is_dir() else settings.image_model
    return {"image_model": name, "image_digest": checked_digest(name, settings.image_digest)}


def schedule(settings: Resolved, shapes: int) -> tuple[int, int, int]:
    """Returns the batch size, the steps in an epoch, and the number of epochs.

    Training takes 500 steps for a few hundred shapes, and then more with the root of their number. An atlas
    needs fewer.
    """
    batch = settings.batch or min(BATCH, max(shapes, 8))
    steps = max(math.ceil(shapes / batch), FEWEST_STEPS)
    budget = min(10 * shapes, max(500, (20 if settings.atlas else 29) * math.sqrt(shapes)))
    return batch, steps, max(round(budget * STEP_SHARES[settings.domain] / steps), FEWEST_EPOCHS)


def landmarks(settings: MethodSettings, domain: Domain, shapes: int) -> int:
    if settings.init and settings.epochs == 0:  # The initial model's atlas stays as it is.
        return settings.atlas or 0
    if settings.atlas and domain != "cloud":
        raise UserError(
            f"atlas={settings.atlas} matches rigid shapes, so it needs domain=cloud: leave it unset."
        )
    if settings.atlas and settings.atlas < FEWEST_LANDMARKS:
        raise UserError(
            f"atlas={settings.atlas} is too few shapes: give {FEWEST_LANDMARKS} or more, or 0 for none."
        )
    # DeepCluster stays the published method.
    usual = LANDMARKS if domain == "cloud" and settings.recipe == "prototypes" else 0
    return landmark_count(usual if settings.atlas is None else settings.atlas, shapes)


def neighbours(settings: Resolved, shapes: int) -> int:
    """Families grow with a collection, and so must the lists of neighbours that hold them together."""
    return min(round(settings.atlas_neighbours * max(1, shapes / 1000) ** (1 / 3)), MOST_NEIGHBOURS)


def cluster_counts(settings: Resolved, shapes: int) -> tuple[int, ...]:
    if settings.clusterer == "pic":  # It finds its own number, so this is only a limit.
        return (settings.clusters or max(2, min(shapes // 4, 4096)),)
    if settings.teachers and settings.recipe == "prototypes":
        # Together, clusterings from coarse to fine teach how near each shape is to the others.
        k = settings.clusters or max(2, round(0.7 * math.sqrt(shapes)))
        return tuple(dict.fromkeys((k, *(max(2, min(size, shapes // 3)) for size in (k // 2, 2 * k, 4 * k)))))
    # Poses of one object are a small, tight family, and coarse clusters would teach the network to mix them.
    tight = settings.domain == "surface" and settings.recipe == "prototypes"
    usual = max(2, round(math.sqrt(shapes) / (1 if tight else 2)), min(8, shapes // 6))
    if settings.recipe == "deepcluster":
        return (settings.clusters or max(2, min(3 * usual, shapes // 4)),)
    k = settings.clusters or usual
    coarse, fine = max(k // 3, min(k, 8)), max(k, min(3 * k, shapes // 2))
    return tuple(dict.fromkeys((k, fine) if tight else (k, coarse, fine)))
