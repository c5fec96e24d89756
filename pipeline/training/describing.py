"""After the last epoch, the workers share out the work of describing and grouping every shape."""

from collections.abc import Callable

import numpy as np
import torch

from pipeline.clustering.messages import ClusterStep
from pipeline.datasets.dataset import Dataset
from pipeline.models.codebook import find_words
from pipeline.models.features import Known, features_in_parts, features_of
from pipeline.models.fitting import find_centroids, fit_descriptor, fitting_rows
from pipeline.models.model import Model
from pipeline.models.readout import WIDTH
from pipeline.runs.plan import Plan
from pipeline.training.diagnosis import diverged
from pipeline.training.process_group import ProcessGroup


def fit_bag(
    model: Model, dataset: Dataset, rows: np.ndarray, cluster: ClusterStep, process_group: ProcessGroup
) -> None:
    """Fits the codebook of `pooling=bag` on the main process, and gives it to every worker."""
    if bag := model.network.bag:
        bag.load_state_dict(process_group.broadcast_result(lambda: find_words(model, dataset, rows, cluster)))


def fit_readout(
    model: Model, dataset: Dataset, rows: np.ndarray, head_weight: float, process_group: ProcessGroup
) -> Known:
    """Fits the readout and the atlas to an even sample of the training `rows`, alike on every worker.

    Returns the features that this worker computed on the way, by row.
    """
    sample = fitting_rows(model, rows, process_group.size)
    mine = sample[process_group.share(len(sample))]
    own = features_of(model, dataset, mine, {})
    features = torch.from_numpy(process_group.gather(own, len(sample))).to(model.device)

    def fit() -> dict[str, torch.Tensor]:
        if not features.isfinite().all():
            raise diverged(model.settings)
        fit_descriptor(model, features, head_weight)
        return {name: value.cpu() for name, value in model.state_dict().items()}

    model.load_state_dict(process_group.broadcast_result(fit))
    return dict(zip(mine.tolist(), own))


def describe_all(
    model: Model,
    dataset: Dataset,
    process_group: ProcessGroup,
    watch: Callable[[int], None],
    known: Known,
    wanted: np.ndarray,
) -> tuple[np.ndarray, Known]:
    """Describes this worker's share of the data set, and gathers the result on the main process.

    Returns the descriptors, (shapes, 256), of which other workers get no rows,
    and the features of the `wanted` rows in this worker's share.
    """
    mine, done = process_group.share(len(dataset)), 0
    kept: dict[int, torch.Tensor] = {}
    descriptors = np.empty((len(mine), WIDTH), np.float32)
    for rows, features in features_in_parts(model, dataset, mine, known):
        descriptors[np.searchsorted(mine, rows)] = model.descriptors(model.parted(features))
        keep = np.isin(rows, wanted)
        kept |= dict(zip(rows[keep].tolist(), features[torch.from_numpy(keep)]))
        watch(done := done + len(rows))
    return process_group.gather(torch.from_numpy(descriptors), len(dataset)), kept


def group(model: Model, descriptors: np.ndarray, plan: Plan, cluster: ClusterStep) -> np.ndarray:
    """Returns each shape's group, with 0 the largest. The model keeps the centroids to assign new shapes."""
    if plan.clusterer == "pic" and not plan.clusters:  # It finds its own number, up to this one.
        model.centroids = find_centroids(descriptors, plan.cluster_counts[0], plan.seed, cluster, "pic")
    else:
        model.centroids = find_centroids(descriptors, plan.clusters, plan.seed, cluster)
    return model.groups_of(descriptors).astype(np.int32)
