"""The processes that `torchrun` starts for one run. The first leads: it alone writes files."""

import atexit
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from shiftproof.core.errors import InputError
from shiftproof.core.launch import launched_as

T = TypeVar("T")

_PATIENCE = timedelta(hours=24)  # One machine may decode a large set long after another is ready.


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, compute: Callable[[], T]) -> T:
        """What the leader computes, or the `InputError` that it raises, in every process."""
        if self.size == 1:
            return compute()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [compute()]
            except InputError as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]

    def from_all(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def averaging_gradients(self, module: nn.Module) -> nn.Module:
        """`module`, with the team's mean gradients. Its buffers stay each process's own."""
        if self.size == 1:
            return module
        known = inspect.signature(DistributedDataParallel).parameters
        name = "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers"
        own_buffers: dict[str, Any] = {name: False}
        return DistributedDataParallel(module, find_unused_parameters=True, **own_buffers)

    def copy_buffers(self, module: nn.Module) -> None:
        """Give every process the leader's batch-norm statistics."""
        for buffer in module.buffers() if self.size > 1 else ():
            own = buffer.contiguous()
            dist.broadcast(own, 0)
            buffer.copy_(own)


ALONE = Team()


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    """Meet the other processes, if `torchrun` started any. A caller's own group is kept."""
    place = launched_as()
    if place.processes == 1:
        yield ALONE
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
        # Kept for later calls: a second group would read the first one's addresses from torchrun.
        atexit.register(_leave)
    try:
        yield Team(dist.get_rank(), dist.get_world_size())
    except BaseException:
        if device.type == "cuda":  # NCCL's leaving waits for the others, who may wait for us.
            atexit.unregister(_leave)
        raise


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
