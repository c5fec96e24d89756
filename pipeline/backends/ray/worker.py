"""A Ray Train worker: joins the others, then does its share of the run."""

from __future__ import annotations

import ctypes
import gc
import ipaddress
import os
import socket
import sys
import uuid
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import psutil
import ray.train
from ray.train import collective

from pipeline.backends.ray.actor import start_clusterer
from pipeline.backends.ray.placement import NoCuda, Placement
from pipeline.plugins import imported

if TYPE_CHECKING:
    from pipeline.training.process_group import ProcessGroup

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# Importing torch makes many objects that live for ever, and the collector would keep looking them over.
SELDOM = (50_000, 20, 100)


def work(config: dict[str, Any]) -> None:
    spec = ray.get(config["spec"])
    keep_freed_memory()
    gc.set_threshold(*SELDOM)
    settings, placement, context = spec.settings, config["placement"], ray.train.get_context()
    # Only the main process clusters. Its actor starts first, to load faiss while workers load torch.
    threads = placement.cpus * context.get_local_world_size()
    card = str(ray.get_gpu_ids()[0]) if placement.on_gpu else None
    cluster = start_clusterer(threads, card) if context.get_world_rank() == 0 else None
    process_group = _join(placement, card, settings.collective_seconds)
    imported(config["job"])(spec, process_group, cluster)


def keep_freed_memory() -> None:
    """Stops glibc from returning large blocks to the kernel, which each step would fault in again."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)


def _join(placement: Placement, card: str | None, patience: int) -> ProcessGroup:
    import torch

    from pipeline.training.cuda import cuda_fault
    from pipeline.training.process_group import ProcessGroup

    torch.set_num_threads(placement.cpus)
    device = torch.device("cpu")
    if card:
        index = os.environ["CUDA_VISIBLE_DEVICES"].split(",").index(card)
        if fault := cuda_fault(index):
            raise NoCuda(f"Ray sees a GPU, but {fault}")
        torch.cuda.set_device(device := torch.device("cuda", index))
    rank = ray.train.get_context().get_world_rank()
    if placement.workers > 1:
        _start_process_group(rank, placement, timedelta(seconds=patience))
    return ProcessGroup(device, rank, placement.workers, collective.barrier)


def _start_process_group(rank: int, placement: Placement, patience: timedelta) -> None:
    """Starts torch.distributed by hand, because torch's own rendezvous listens on every interface."""
    import torch.distributed as dist

    address = ray.util.get_node_ip_address()
    _use_interface_of(address)
    store: dist.Store
    if ray.train.get_context().get_local_world_size() == placement.workers:
        # A TCPStore asks the name server about its peers, even on loopback.
        file = f"{ray.get_runtime_context().get_temp_dir()}/rendezvous-{uuid.uuid4().hex}"
        store = dist.FileStore(collective.broadcast_from_rank_zero(file), placement.workers)
    else:
        listener = socket.create_server((address, 0)) if rank == 0 else None
        host, port = collective.broadcast_from_rank_zero(listener.getsockname() if listener else None)
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, placement.workers, rank == 0, master_listen_fd=descriptor)
    backend = "nccl" if placement.on_gpu else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=placement.workers, timeout=patience)


def _use_interface_of(address: str) -> None:
    """Points gloo and NCCL at the network interface that has this address.

    Left alone, gloo goes by the host's name, which often means loopback, and NCCL never picks loopback.
    """
    for interface, bound in psutil.net_if_addrs().items():
        if any(each.address == address for each in bound):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            if ipaddress.ip_address(address).is_loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
