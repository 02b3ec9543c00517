"""One rank's view of the process group, and the hardware that it computes on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from patchspark.engines.ranks import STORE_VARIABLE

Item = TypeVar("Item")


@dataclass(frozen=True)
class RankGroup:
    """With one rank, every method does without `torch.distributed`."""

    rank: int
    size: int
    device: torch.device

    def parallel(self, network: nn.Module) -> nn.Module:
        """The network, starting from rank 0's weights and averaging its gradients over ranks."""
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network, forward_sync_buffers=False)

    def gather(self, item: Item) -> list[Item]:
        """Every rank's item, on every rank."""
        items: list[Any] = [item] * self.size
        if self.size > 1:
            distributed.all_gather_object(items, item)
        return items

    def share_buffers(self, network: nn.Module) -> None:
        """Give every rank the batch-norm statistics of rank 0, which are the ones saved."""
        if self.size > 1:
            saved = network.state_dict()
            for name, buffer in network.named_buffers():
                if name in saved:
                    distributed.broadcast(buffer, 0)


@contextmanager
def join_group(size: int) -> Iterator[RankGroup]:
    """Use GPUs if every rank has one to itself, else CPUs."""
    if size == 1:
        yield RankGroup(0, 1, default_device())
        return
    file = os.environ.get(STORE_VARIABLE)
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo",
        store=distributed.FileStore(file, size) if file else None,
        rank=int(os.environ["RANK"]),
        world_size=size,
    )
    try:
        enough = torch.tensor(
            torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
        ).int()
        distributed.all_reduce(enough, distributed.ReduceOp.MIN)
        device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if enough else "cpu")
        if enough:
            torch.cuda.set_device(device)
        yield RankGroup(distributed.get_rank(), size, device)
    finally:
        distributed.destroy_process_group()


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Threads that start inside the block inherit the count."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
