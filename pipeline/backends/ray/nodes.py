"""The cluster's nodes. Ray must be up."""

from collections.abc import Callable
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RaySystemError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.backends.ray.placement import Nodes
from pipeline.errors import UserError

T = TypeVar("T")
# Longer than Ray takes to give up on a node that has gone silent, or to install a job's packages.
ANSWER_SECONDS = 600


def live_nodes() -> Nodes:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def forget_lost_nodes() -> None:
    """Waits until Ray knows which nodes are lost. For some seconds it still lists them as alive."""
    ask_other_nodes(bool)


def on_node(node_id: str | None = None) -> Any:
    """Returns the scheduling strategy for the named node, or else the caller's. Ray's type hints lack it."""
    return NodeAffinitySchedulingStrategy(node_id or ray.get_runtime_context().get_node_id(), soft=False)


def other_nodes() -> list[dict[str, Any]]:
    """Returns the nodes, other than the caller's, that can be given work."""
    here = ray.get_runtime_context().get_node_id()
    return [n for n in ray.nodes() if n["Alive"] and n["NodeID"] != here and n["Resources"].get("CPU")]


def ask_other_nodes(question: Callable[[], T]) -> list[tuple[str, T]]:
    """Runs `question` on the other nodes, and returns the address and answer of each that survives."""
    task = ray.remote(num_cpus=0, max_retries=0)(lambda: question())
    asked = [
        (node["NodeManagerAddress"], task.options(scheduling_strategy=on_node(node["NodeID"])).remote())
        for node in other_nodes()
    ]
    answers = []
    for address, reply in asked:
        try:
            answers.append((address, ray.get(reply, timeout=ANSWER_SECONDS)))
        except (RayTaskError, RaySystemError, RuntimeEnvSetupError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise UserError(f"The node at {address} cannot run shapecluster: {cause}") from None
        except RayError:
            continue
    return answers
