"""The workers of a run, as one of them sees them. With one worker, torch.distributed is not needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")
# Rows are dealt in blocks, so that a worker reads only its share of the shards, yet sees every folder.
LARGEST_BLOCK = 256
FEWEST_BLOCKS = 256


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1
    # Waits for all workers with no time limit; a collective would time out behind a slow main process.
    barrier: Callable[[], None] = lambda: None

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def share(self, count: int, rank: int | None = None) -> np.ndarray:
        """Returns the ascending indices, among `count` rows, that belong to this worker or to `rank`."""
        block = int(np.clip(count // (self.size * FEWEST_BLOCKS), 1, LARGEST_BLOCK))
        return np.flatnonzero(np.arange(count) // block % self.size == (self.rank if rank is None else rank))

    def gather(self, mine: Tensor, count: int) -> np.ndarray:
        """Gathers each worker's share of `count` rows, in order, on the main process. Others get no rows."""
        if self.size == 1:
            return mine.cpu().numpy()
        self.barrier()
        whole = torch.empty(count if self.is_main_process else 0, *mine.shape[1:], dtype=mine.dtype).numpy()
        if not self.is_main_process:
            dist.send(mine.to(self.device).contiguous(), dst=0)
            return whole
        whole[self.share(count)] = mine.cpu().numpy()
        for rank in range(1, self.size):
            rows = self.share(count, rank)
            theirs = mine.new_empty(len(rows), *mine.shape[1:], device=self.device)
            dist.recv(theirs, src=rank)
            whole[rows] = theirs.cpu().numpy()
        return whole

    def broadcast_result(self, work: Callable[[], T]) -> T:
        """Runs `work` on the main process alone, however long it takes, and broadcasts its result."""
        box: list[Any] = [work() if self.is_main_process else None]
        if self.size > 1:
            self.barrier()
            dist.broadcast_object_list(box, src=0)
        return box[0]

    def all_reduce_mean(self, value: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(value)
            value /= self.size
        return value

    def broadcast_parameters(self, module: nn.Module) -> None:
        """Gives every worker the weights of the main process."""
        if self.size > 1:
            for parameter in module.parameters():
                dist.broadcast(parameter.detach(), src=0)

    def average_buffers(self, module: nn.Module) -> None:
        """Makes the buffers equal on all workers, whose batch norms have each tracked their own shapes."""
        for buffer in module.buffers():
            if buffer.is_floating_point():
                self.all_reduce_mean(buffer)
            elif self.size > 1:  # Counts of batches, which differ as workers describe more or fewer shapes.
                dist.all_reduce(buffer, dist.ReduceOp.MAX)
