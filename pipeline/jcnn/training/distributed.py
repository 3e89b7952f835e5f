"""Several processes that train one model, each on its share of every batch (torchrun and DDP)."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch import distributed as dist

from jcnn.device import choose_device


class Place(NamedTuple):
    rank: int
    size: int


def place() -> Place:
    if not dist.is_initialized():
        return Place(0, 1)
    return Place(dist.get_rank(), dist.get_world_size())


@contextmanager
def joined(processes: int, device: str, module: str) -> Iterator[bool]:
    """Join the processes that torchrun started, and yield whether this one leads.

    Asked for several processes outside torchrun, this program becomes torchrun on `module`.
    """
    if not dist.is_torchelastic_launched():
        if processes > 1:
            launch = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            launch += [f"--nproc-per-node={processes}", "-m", module]
            os.execv(sys.executable, [sys.executable, "-m", *launch])
        yield True
        return
    on_gpu = choose_device(device).where.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield place().rank == 0
    finally:
        dist.destroy_process_group()


def from_leader(value: Any) -> Any:
    box = [value]
    if place().size > 1:
        dist.broadcast_object_list(box)
    return box[0]


class _Average(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        dist.all_reduce(shares := values.contiguous() / place().size)
        return shares

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return average(gradient)


def average(values: Tensor) -> Tensor:
    """Return the mean over the processes, with gradients."""
    return values if place().size == 1 else _Average.apply(values)


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Return this process's part of a mean over the counted values of all processes.

    DDP averages the processes' losses. Dividing by their own counts would give a mask more weight
    where it happens to be alone, and a process without one would dilute the others.
    """
    return (values * counted).sum() / average(counted.sum().float()).clamp(min=1 / place().size)


class SharedBatchNorm(nn.BatchNorm2d):
    """Takes its statistics from the whole batch. PyTorch's SyncBatchNorm needs a GPU."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        exact = features.float()
        variance, mean = torch.var_mean(exact, (0, 2, 3), correction=0)
        mean, square = average(torch.stack([mean, variance + mean**2]))
        variance = (square - mean**2).clamp(min=0)
        count = exact[:, 0].numel() * place().size
        self.running_mean.lerp_(mean.detach(), self.momentum or 0.1)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum or 0.1)
        scale = self.weight * (variance + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return (exact * scale[:, None, None] + shift[:, None, None]).to(features.dtype)


def share(step: nn.Module) -> nn.Module:
    """Make a module's gradients those of the whole batch."""
    if place().size == 1:
        return step
    for layer in step.modules():
        if type(layer) is nn.BatchNorm2d:
            layer.__class__ = SharedBatchNorm
    return nn.parallel.DistributedDataParallel(step)
