"""A Ray Train worker: joins the others, then carries out the assignment."""

from __future__ import annotations

import ctypes
import socket
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import ray.train
from ray.train import collective

from pipeline.errors import UserError
from pipeline.runtime.placement import Placement

if TYPE_CHECKING:
    from pipeline.training.team import Team

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def work(config: dict[str, Any]) -> None:
    assignment = ray.get(config["assignment"])
    keep_freed_memory()
    team = _join(config["placement"], assignment.settings.collective_seconds)
    assignment.carry_out(team, config["cluster"])


def keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel at once, so each step would fault all its pages in again."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)


def _join(placement: Placement, patience: int) -> Team:
    import torch

    from pipeline.training.team import Team

    torch.set_num_threads(placement.cpus)
    device = torch.device("cpu")
    if placement.on_gpu:
        from ray.train.torch import get_device

        if not torch.cuda.is_available():
            raise UserError(
                "There is a GPU, but this torch was built without CUDA: `make gpu`, or device=cpu."
            )
        torch.cuda.set_device(device := get_device())
    rank = ray.train.get_context().get_world_rank()
    if placement.workers > 1:
        _start_process_group(rank, placement, timedelta(seconds=patience))
    return Team(device, rank, placement.workers, collective.barrier)


def _start_process_group(rank: int, placement: Placement, patience: timedelta) -> None:
    """By hand, because torch's own rendezvous listens on every interface, even on a laptop."""
    import torch.distributed as dist

    listener = socket.create_server((ray.util.get_node_ip_address(), 0)) if rank == 0 else None
    host, port = collective.broadcast_from_rank_zero(listener.getsockname() if listener else None)
    store = dist.TCPStore(
        host, port, placement.workers, rank == 0, master_listen_fd=listener.detach() if listener else None
    )
    backend = "nccl" if placement.on_gpu else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=placement.workers, timeout=patience)
