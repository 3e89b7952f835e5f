"""Several processes that train one model, each on its share of every batch (torchrun and DDP)."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch import distributed as dist

from jcnn.device import choose_device
from jcnn.errors import SettingsError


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

    Asked for several processes outside torchrun, it runs torchrun on `module`, and then exits.
    """
    if (kind := choose_device(device).where.type) == "mps" and processes > 1:
        raise SettingsError(
            "MPS cannot be shared. Set train.processes to 1, or train.device to cpu."
        )
    if not dist.is_torchelastic_launched():
        if processes > 1:
            launch = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            launch += [f"--nproc-per-node={processes}", "-m", module]
            sys.exit(subprocess.call([sys.executable, "-m", *launch]))
        yield True
        return
    has_own_gpu = False
    if kind == "cuda":  # NCCL needs a GPU for each process. With gloo they can share one.
        gpus = torch.cuda.device_count()
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
        has_own_gpu = int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus
    dist.init_process_group("nccl" if has_own_gpu else "gloo")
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


def _normalise_over_all(layer: Any, features: Tensor) -> Tensor:
    """Stand in for a batch norm's `forward`. PyTorch's SyncBatchNorm needs a GPU a process."""
    if not layer.training:
        return type(layer).forward(layer, features)
    exact = features.float()
    variance, mean = torch.var_mean(exact, (0, 2, 3), correction=0)
    mean, square = average(torch.stack([mean, variance + mean**2]))
    variance = (square - mean**2).clamp(min=0)
    count = exact[:, 0].numel() * place().size
    layer.running_mean.lerp_(mean.detach(), layer.momentum or 0.1)
    layer.running_var.lerp_(variance.detach() * count / (count - 1), layer.momentum or 0.1)
    scale = layer.weight * (variance + layer.eps).rsqrt()
    shift = layer.bias - mean * scale
    features = (exact * scale[:, None, None] + shift[:, None, None]).to(features.dtype)
    for after in layer.children():  # timm's norms hold their dropout and activation.
        features = after(features)
    return features


def share(step: nn.Module) -> nn.Module:
    """Make a module's gradients those of the whole batch."""
    if place().size == 1:
        return step
    if dist.get_backend() == "nccl":
        from timm.layers import convert_sync_batchnorm  # PyTorch's would drop those activations.

        return nn.parallel.DistributedDataParallel(convert_sync_batchnorm(step))
    for layer in step.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.forward = partial(_normalise_over_all, layer)  # type: ignore[method-assign]
    return nn.parallel.DistributedDataParallel(step)
