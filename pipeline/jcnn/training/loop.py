"""The one training loop. Classifiers and mask estimators differ only in their objective."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from jcnn.data.batches import Batch
from jcnn.device import Device
from jcnn.errors import JcnnError
from jcnn.progress import track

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


class Trainer:
    """Takes optimiser steps on a network that has a `head`, without waiting for the device."""

    def __init__(
        self, network: nn.Module, objective: Objective, schedule: Schedule, device: Device
    ) -> None:
        self.network, self.objective = network, objective
        self.schedule, self.device = schedule, device
        device.place(network)
        groups: dict[bool, list[Tensor]] = {False: [], True: []}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                groups[name.startswith("head.")].append(parameter)
        rate = schedule.learning_rate
        rates = {False: rate, True: rate * schedule.head_boost}
        self._optimiser = torch.optim.AdamW(
            [{"params": group, "lr": rates[is_head]} for is_head, group in groups.items()],
            weight_decay=0 if schedule.style == "paper" else 0.05,
            fused=True,
        )
        self._scheduler = torch.optim.lr_scheduler.LambdaLR(self._optimiser, schedule.factor)
        self._scaler = torch.amp.GradScaler(enabled=device.precision == torch.float16)

    def step(self, batch: Batch) -> Tensor:
        with self.device.autocast():
            loss, parts = self.objective(batch)
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._scheduler.step()
        return parts.detach()

    def run(
        self, batches: Iterator[Batch], title: str, pause_every: int | None = None
    ) -> Iterator[tuple[int, list[float]]]:
        """Train to the end of the schedule.

        Yields:
            Every `pause_every` steps and at the end, with the network in eval mode: the steps
            done, and the mean of each part of the loss since the last pause.
        """
        steps = self.schedule.steps
        parts: list[Tensor] = []
        for done in track(range(1, steps + 1), title, steps):
            if not parts:
                self.network.train()
            parts.append(self.step(next(batches)))
            if done == steps or len(parts) == pause_every:
                means = torch.stack(parts).mean(0).tolist()
                if not all(map(math.isfinite, means)):
                    raise JcnnError(
                        f"{title}: the loss stopped being a number by step {done}. "
                        "Lower train.learning_rate or alpha."
                    )
                self.network.eval()
                yield done, means
                parts = []

    def finish(self, batches: Iterator[Batch], title: str) -> None:
        """Train to the end of the schedule without a pause."""
        next(self.run(batches, title))
