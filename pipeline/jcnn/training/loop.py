"""The one training loop. Classifiers and mask estimators differ only in their objective."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from jcnn.data.batches import Batch
from jcnn.device import Device
from jcnn.errors import JcnnError
from jcnn.progress import track
from jcnn.training import distributed

Objective = Callable[[Batch], tuple[Tensor, Tensor]]
"""Returns the loss to minimise, and a vector of its parts to report."""

WARM_UP = 0.15


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int
    learning_rate: float
    head_boost: float = 1.0  # A new head on a pretrained backbone learns this much faster.
    style: Literal["one-cycle", "paper"] = "one-cycle"

    def factor(self, step: int) -> float:
        if self.style == "paper":
            return 1 / (1 + 1e-6 * step)
        done = (step + 0.5) / self.steps
        if done < WARM_UP:
            return done / WARM_UP
        return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


def diverged(step: int) -> JcnnError:
    return JcnnError(
        f"The loss stopped being a number by step {step}. Lower train.learning_rate or alpha."
    )


class _Step(nn.Module):
    """One forward call a step, as DDP wants, however often the objective runs the network."""

    def __init__(self, network: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.objective(batch)


class Trainer:
    """Takes optimiser steps on a network that has a `head`, without waiting for the device.

    Attributes:
        done: The number of steps taken.
    """

    def __init__(
        self, network: nn.Module, objective: Objective, schedule: Schedule, device: Device
    ) -> None:
        self.network, self.schedule, self.device = network, schedule, device
        device.place(network)
        self._loss = distributed.share(_Step(network, objective))
        groups: dict[bool, list[Tensor]] = {False: [], True: []}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                groups[name.startswith("head.")].append(parameter)
        boosts = {False: 1.0, True: schedule.head_boost}
        self._optimiser = torch.optim.AdamW(
            [{"params": group, "boost": boosts[is_head]} for is_head, group in groups.items()],
            weight_decay=0 if schedule.style == "paper" else 0.05,
            fused=device.where.type != "meta",
        )
        self._scaler = torch.amp.GradScaler(enabled=device.precision == torch.float16)
        self.done = 0
        self._parts: list[Tensor] = []

    def step(self, batch: Batch) -> Tensor:
        rate = self.schedule.learning_rate * self.schedule.factor(self.done)
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group["boost"]
        with self.device.autocast():
            loss, parts = self._loss(batch)
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.done += 1
        return parts.detach()

    def run(self, batches: Iterator[Batch], title: str) -> Iterator[int]:
        """Train to the end of the schedule, and yield the number of each step once it is taken."""
        left = range(self.done, self.schedule.steps)
        self.network.train()
        for _ in track(left, title, len(left)) if distributed.place().rank == 0 else left:
            self._parts.append(self.step(next(batches)))
            yield self.done

    def take_losses(self) -> list[float]:
        """Return the mean of each part of the loss since the last call."""
        means = distributed.average(torch.stack(self._parts).mean(0)).tolist()
        self._parts = []
        if not all(map(math.isfinite, means)):
            raise diverged(self.done)
        return means

    def finish(self, batches: Iterator[Batch], title: str) -> None:
        """Train to the end of the schedule, and leave the network in eval mode."""
        for _ in self.run(batches, title):
            pass
        self.take_losses()
        self.network.eval()

    def state(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        return {"done": self.done, "losses": self._parts, **parts}

    def restore(self, state: dict[str, Any]) -> None:
        self.done = state["done"]
        self._parts = [part.to(self.device.where) for part in state["losses"]]
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, Any]:
        return {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}
