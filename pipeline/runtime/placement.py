"""How many workers a cluster can take, and what each gets."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.config import RuntimeSettings
from pipeline.errors import UserError

# The rest of a card is the k-means actor's. More than half keeps two workers off one card.
GPU_OF_WORKER = 0.75
MOST_CPUS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: int  # of each worker
    on_gpu: bool

    @classmethod
    def of(cls, settings: RuntimeSettings, nodes: list[dict[str, float]], shrink: bool = False) -> Placement:
        """`nodes` holds each live node's resources. With `shrink`, fewer workers than asked for will do."""
        gpus = sum(int(node.get("GPU", 0)) for node in nodes)
        if settings.device == "cuda" and not gpus:
            raise UserError("device=cuda, but Ray sees no GPU. Use device=cpu, or add a GPU node.")
        on_gpu = gpus > 0 and settings.device != "cpu"

        def room(cpus: int) -> int:
            fitting = [int(node.get("CPU", 0)) // cpus for node in nodes]
            if on_gpu:
                fitting = [min(fit, int(node.get("GPU", 0))) for fit, node in zip(fitting, nodes)]
            return sum(fitting)

        most = room(settings.threads or 1)
        workers = settings.workers or (most if on_gpu else 1)
        if most == 0 or (workers > most and not shrink):
            each = f"{'a GPU and ' * on_gpu}{settings.threads or 1} CPU"
            raise UserError(
                f"workers={max(workers, 1)} cannot be placed: each needs {each}, and {most} fit. "
                "Lower workers or threads, or add nodes."
            )
        workers = min(workers, most)
        largest = MOST_CPUS_BESIDE_A_GPU if on_gpu else max(int(node.get("CPU", 0)) for node in nodes)
        cpus = settings.threads or max(cpus for cpus in range(1, largest + 1) if room(cpus) >= workers)
        return cls(workers, cpus, on_gpu)
