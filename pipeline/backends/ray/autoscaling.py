"""Asks a cluster for the nodes that a job lacks, and waits for them. Ray must be up."""

import logging
import time

import ray
from ray.util import placement_group, remove_placement_group

from pipeline.backends.offline import is_embedded
from pipeline.backends.ray.nodes import live_nodes
from pipeline.backends.ray.placement import Placement
from pipeline.config import RuntimeSettings, Settings
from pipeline.errors import UserError

SECONDS_FOR_NEW_NODES = 900
# KubeRay and Ray's cluster launcher put this label on the nodes that they start.
NODE_GROUP = "ray.io/node-group"
log = logging.getLogger(__name__)


def may_grow() -> bool:
    """Tells whether something manages the cluster's nodes, or its head is still without workers."""
    if is_embedded():
        return False
    managed = any(node["Labels"].get(NODE_GROUP) for node in ray.nodes())
    return managed or not any(node.get("CPU") for node in live_nodes())


def checked_for_cluster(runs: list[Settings]) -> list[Settings]:
    """Refuses at once what a cluster of fixed size cannot place, and settles `device=auto` on a cluster.

    A job that began with GPUs then waits for them, even if their nodes leave while it prepares.
    """
    nodes, grows = live_nodes(), may_grow()
    if not grows:
        for settings in runs:
            Placement.of(settings, nodes)
    if is_embedded() or all(settings.device != "auto" for settings in runs):
        return runs
    device = "cuda" if any(node.get("GPU") for node in nodes) else "cpu"
    if grows and device == "cpu":
        log.warning("No GPU node is up, so training will use CPUs. device=cuda asks the autoscaler for one.")
    return [each.model_copy(update={"device": device}) if each.device == "auto" else each for each in runs]


def awaited_placement(settings: RuntimeSettings, shrink: bool = False) -> Placement:
    """Places the workers, and waits for more nodes if the cluster is too small but may grow.

    With `shrink`, which follows the loss of a node, one worker is enough and any cluster is waited for.
    """
    try:
        return Placement.of(settings, live_nodes(), shrink)
    except UserError:
        if not (shrink or may_grow()):
            raise
    least = Placement(settings.workers or 1, settings.threads or 1, settings.device == "cuda")
    minutes, deadline = SECONDS_FOR_NEW_NODES // 60, time.monotonic() + SECONDS_FOR_NEW_NODES
    log.warning(f"Waiting up to {minutes} minutes for nodes with room for {least}.")
    # A pending placement group is a demand that autoscalers meet, and unlike `request_resources`
    # it neither replaces another job's request nor outlives this job.
    demand = placement_group([least.resources] * least.workers)
    try:
        while True:
            time.sleep(1)
            try:
                return Placement.of(settings, live_nodes(), shrink)
            except UserError as error:
                if time.monotonic() > deadline:
                    raise UserError(f"The nodes did not come within {minutes} minutes. {error}") from None
    finally:
        remove_placement_group(demand)
