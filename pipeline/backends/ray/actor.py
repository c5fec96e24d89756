"""The Ray actor that runs k-means. It never imports torch, whose CUDA libraries clash with those of faiss."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from pipeline.backends.ray.nodes import on_node
from pipeline.clustering.messages import ClusterStep, PseudoLabels, Request
from pipeline.errors import UserError

LONGEST_SECONDS = 4 * 3600
HALVED_ABOVE_BYTES = 256 << 20


class Clusterer:
    """The clustering actor. It keeps no state, so that Ray may restart it and repeat a call."""

    def __init__(self, threads: int, card: str | None) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = card or ""
        import faiss

        from pipeline.clustering.kmeans import available_device
        from pipeline.clustering.step import pseudo_labels

        faiss.omp_set_num_threads(threads)
        if card:  # There, NumPy's whitening on one core would take as long as the epoch's training.
            threadpool_limits(threads, "blas")
        self._step = partial(pseudo_labels, device=available_device() if card else "cpu")

    def cluster(self, request: Request) -> PseudoLabels:
        return self._step(request)


def start_clusterer(threads: int, card: str | None = None) -> ClusterStep:
    """Starts the actor on the caller's node, so that the features reach it through shared memory.

    The actor ends with the caller.
    `card` names the caller's own GPU as CUDA_VISIBLE_DEVICES would. The actor shares it, and reserves none.
    """
    actor_class = ray.remote(
        num_cpus=0,  # It computes only while the workers, who hold the cores, wait for it.
        max_restarts=-1,
        max_task_retries=3,
        scheduling_strategy=on_node(),
    )(Clusterer)
    return partial(_ask, actor_class.remote(threads, card))


def _ask(actor: Any, request: Request) -> PseudoLabels:
    # Unit rows lose nothing that k-means could use, and the object store's copy is half as large.
    if request.features.nbytes > HALVED_ABOVE_BYTES and not request.whiten:
        request = replace(request, features=request.features.astype("float16"))
    try:
        return ray.get(actor.cluster.remote(request), timeout=LONGEST_SECONDS)
    except ray.exceptions.GetTimeoutError:
        raise UserError(f"k-means took over {LONGEST_SECONDS // 3600} hours: use fewer clusters.") from None
