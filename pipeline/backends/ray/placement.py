"""How many workers a cluster can take, and what each gets."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.config import RuntimeSettings
from pipeline.errors import UserError

MOST_CPUS_BESIDE_A_GPU = 4
# What a worker, with its share of the actor and of Ray Train, needs before it holds any shapes.
MEMORY_OF_WORKER = 1.5 * 2**30
Nodes = list[dict[str, float]]  # each live node's resources


class NoCuda(UserError):
    """A worker was given a GPU that its torch cannot use."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: int  # of each worker
    on_gpu: bool

    @classmethod
    def of(cls, settings: RuntimeSettings, nodes: Nodes, shrink: bool = False, runs: int = 1) -> Placement:
        """Places the workers of a run on `nodes`, which as many as `runs` runs share.

        With `shrink`, fewer workers than were asked for will do.
        """
        gpus = sum(int(node.get("GPU", 0)) for node in nodes)
        if settings.device == "cuda" and not gpus:
            raise UserError("device=cuda, but Ray sees no GPU. Use device=cpu, or add a GPU node.")
        on_gpu = gpus > 0 and settings.device != "cpu"
        most = _room(nodes, settings.threads or 1, on_gpu)
        workers = settings.workers or (max(most // runs, 1) if on_gpu else 1)
        if most == 0 or (workers > most and not shrink):
            each = f"{'a GPU and ' * on_gpu}{settings.threads or 1} CPU"
            raise UserError(
                f"workers={workers} cannot be placed: each needs {each}, and {most} fit. "
                f"Lower workers or threads, {'use device=cpu, ' * on_gpu}or add nodes."
            )
        workers = min(workers, most)
        together = workers * min(runs, cls(workers, settings.threads or 1, on_gpu).at_once(nodes))
        largest = MOST_CPUS_BESIDE_A_GPU if on_gpu else max(int(node.get("CPU", 0)) for node in nodes)
        fitting = (cpus for cpus in range(1, largest + 1) if _room(nodes, cpus, on_gpu) >= together)
        return cls(workers, settings.threads or max(fitting), on_gpu)

    def __str__(self) -> str:
        return f"{self.workers} x ({'1 GPU, ' * self.on_gpu}{self.cpus} CPU)"

    @property
    def resources(self) -> dict[str, float]:
        """The resources of each worker. Given fractions of GPUs, Ray would plan more workers than GPUs."""
        return {"CPU": self.cpus, "GPU": 1} if self.on_gpu else {"CPU": self.cpus}

    def at_once(self, nodes: Nodes) -> int:
        """Returns how many runs like this one fit side by side."""
        room = sum(
            min(_room([node], self.cpus, self.on_gpu), max(node.get("memory", 0) // MEMORY_OF_WORKER, 1))
            for node in nodes
        )
        return max(int(room) // self.workers, 1)


def _room(nodes: Nodes, cpus: int, on_gpu: bool) -> int:
    fitting = [int(node.get("CPU", 0)) // cpus for node in nodes]
    if on_gpu:
        fitting = [min(fit, int(node.get("GPU", 0))) for fit, node in zip(fitting, nodes)]
    return sum(fitting)
