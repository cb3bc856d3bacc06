"""The processes that train together under `torchrun`; usually there is just one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar, cast

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, distributed

from tigon_models.engines.base import DeviceName
from tigon_models.engines.pytorch import naming_gpu_faults, torch_device
from tigon_offline.runtime.cores import usable_cores

T = TypeVar("T")

MAIN_TIMEOUT = timedelta(hours=6)  # the others wait while the main process fits the tokenizer


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: float) -> float:
        """Return the main process's value, so that clocks and rounding can't divide the group."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return float(shared)

    def broadcast_bytes(self, payload: bytes) -> bytes:
        """Return the main process's bytes."""
        if self.size == 1 or not (length := int(self.broadcast(len(payload)))):
            return payload
        buffer = bytearray(payload if self.is_main else length)
        shared = torch.frombuffer(buffer, dtype=torch.uint8).to(self.device)
        distributed.broadcast(shared, 0)
        return shared.cpu().numpy().tobytes()

    def from_main(self, work: Callable[[], T]) -> T:
        """Let the main process alone do some work, and return its result to all."""
        if self.size == 1:
            return work()
        results = [work() if self.is_main else None]
        distributed.broadcast_object_list(results, 0)
        return cast(T, results[0])

    def average_rows(self, rows: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Average everyone's gradients for a few rows of a table: [n], [n, width]."""
        if self.size == 1:
            return rows, gradients
        longest = torch.tensor(len(rows), device=self.device)
        distributed.all_reduce(longest, distributed.ReduceOp.MAX)
        missing = int(longest) - len(rows)
        rows = self._gather(torch.cat([rows, rows[:1].expand(missing)]))
        gradients = self._gather(torch.nn.functional.pad(gradients, (0, 0, 0, missing)))
        rows, slots = rows.unique(return_inverse=True)
        total = gradients.new_zeros(len(rows), gradients.shape[1]).index_add_(0, slots, gradients)
        return rows, total / self.size

    def _gather(self, tensor: Tensor) -> Tensor:
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        distributed.all_gather(parts, tensor)
        return torch.cat(parts)


def thread_counts(asked: int | None) -> tuple[int, int]:
    """Return the main process's threads while it works alone, and each process's in training."""
    cores = usable_cores()
    threads = asked or min(torch.get_num_threads(), cores)
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if asked or threads > 1 or processes == 1:
        return threads, threads
    # That one thread is torchrun's doing: it sets OMP_NUM_THREADS=1.
    return cores, max(1, cores // processes)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def join_process_group(device_name: DeviceName) -> Iterator[ProcessGroup]:
    device = torch.device(torch_device(device_name))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        with naming_gpu_faults():
            yield ProcessGroup(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=MAIN_TIMEOUT)
    try:
        with naming_gpu_faults():
            yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
