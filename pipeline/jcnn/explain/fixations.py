"""CNN Fixations (Mopuri, Garg and Babu 2019): trace the strongest units back to the pixels.

A unit is an index into a step's flattened result. Each rule takes a step's units to its inputs'.
"""

import math
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from jcnn.errors import SettingsError
from jcnn.explain.question import Question
from jcnn.explain.tape import Step, record

Leads = list[tuple[Step, Tensor]]
Pair = int | Sequence[int]

NEIGHBOURHOOD, FEWEST_NEIGHBOURS = 0.1, 0.05  # Shares of the diagonal, and of all points.
BLUR = 20 / 625  # Of the diagonal: the published 20 pixels, on a photo of ImageNet's 500×375.

UNIT_BY_UNIT = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "gelu", "silu", "mish", "softplus"),
    *("hardswish", "hardtanh", "clamp", "sigmoid", "tanh", "softmax", "log_softmax", "batch_norm"),
    *("add", "sub", "mul", "div", "pow", "dropout", "dropout2d"),
    *("float", "to", "contiguous", "clone"),
}
MOVES = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "getitem", "pad", "cat"}
WINDOW_POOLS = {"max_pool2d", "avg_pool2d"}
GRID_POOLS = {"adaptive_avg_pool2d", "adaptive_max_pool2d"}
REDUCTIONS = {"mean", "amax", "sum"}
VALUE = attrgetter("value")


def fixation_map(question: Question, image: Tensor) -> np.ndarray:
    """Return (H, W) in [0, 1]: the fixations, without outliers, blurred."""
    points, heat = fixations(question, image), np.zeros(image.shape[1:])
    if not len(points):
        return heat
    diagonal = math.hypot(*heat.shape)
    near = KDTree(points).query_ball_point(points, NEIGHBOURHOOD * diagonal, return_length=True)
    crowded = near > FEWEST_NEIGHBOURS * len(points)
    heat[tuple((points[crowded] if crowded.any() else points).T)] = 1
    heat = gaussian_filter(heat, BLUR * diagonal, mode="constant")
    return heat / heat.max()


def fixations(question: Question, image: Tensor) -> np.ndarray:
    """Return the row and column of each pixel that the class leads to, as (points, 2)."""
    steps = record(question.model, question.logits, image[None].clone())
    tracer = _Tracer(steps, question.versus)
    reached = {steps[-1]: [torch.tensor([question.target], device=image.device)]}
    for step in reversed(steps[1:]):
        if step in reached:
            for source, units in tracer.follow(step, torch.cat(reached.pop(step)).unique()):
                if len(units):
                    reached.setdefault(source, []).append(units)
    found = torch.cat(reached.get(steps[0], [torch.zeros(0, dtype=torch.long)])).cpu().numpy()
    return np.unique(np.stack(np.unravel_index(found, image.shape)[1:], 1), axis=0)


class _Tracer:
    def __init__(self, steps: list[Step], versus: int | None) -> None:
        self.versus = versus
        self.ancestry: dict[Step, set[Step]] = {}
        self.in_blocks: set[Step] = set()
        for step in steps:
            lines = [self.ancestry[source] for source in step.inputs]
            self.ancestry[step] = {step}.union(*lines)
            if step.operation == "add" and len(lines) == 2:
                self.in_blocks |= lines[0] ^ lines[1]
        weighted = [step for step in steps if step.operation in ("linear", "conv2d")]
        self.classifier = weighted[-1] if weighted else None

    def follow(self, step: Step, units: Tensor) -> Leads:
        operation, (source, *others) = step.operation, step.inputs
        if operation in MOVES:
            return _moved(step, units)
        if operation == "add" and others and others[0].value.shape == source.value.shape:
            skip, branch = sorted(step.inputs, key=lambda one: len(self.ancestry[one]))
            larger = branch.value.flatten()[units] > skip.value.flatten()[units]
            return [(skip, units[~larger]), (branch, units[larger])]
        if not others and (leads := self._follow_one(step, source, units)) is not None:
            return [(source, leads)]
        raise SettingsError(
            f"CNN Fixations cannot trace the layer {step.layer}: it has no rule for {operation} "
            "there. Choose another method, such as a-ace."
        )

    def _follow_one(self, step: Step, source: Step, units: Tensor) -> Tensor | None:
        operation, before, after = step.operation, source.value, step.value
        if operation in UNIT_BY_UNIT and before.shape == after.shape:
            silenced = (after.flatten()[units] == 0) & (operation == "mul")
            return units[~silenced]
        if operation == "linear" and before.numel() == before.shape[-1]:
            return step.call(partial(self._dense, step, units), VALUE)
        if operation == "conv2d":
            return step.call(partial(self._convolution, step, units), VALUE)
        if operation in WINDOW_POOLS:
            peaks = step.call(partial(_window_peaks, after.shape), VALUE)
        elif operation in GRID_POOLS:
            peaks = functional.adaptive_max_pool2d(before, after.shape[2:], return_indices=True)[1]
        elif operation == "interpolate" and before.ndim == 4:
            cells = torch.arange(before.shape[2:].numel()).to(units).view(before.shape[2:])
            nearest = functional.interpolate(
                cells[None, None].float(), after.shape[2:], mode="nearest-exact"
            )
            peaks = nearest.long().expand_as(after)
        elif operation in REDUCTIONS and before.ndim > 2 and after.numel() == before.shape[1]:
            peaks = before.flatten(2).argmax(2)
        else:
            return None
        channels = units // after.shape[2:].numel()
        return channels * before.shape[2:].numel() + peaks.flatten()[units]

    def _dense(
        self, step: Step, units: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        products = self._weights(step, weight)[units] * input.flatten()
        return products.argmax(1) if _is_flattened_map(step.inputs[0]) else _positive(products)[1]

    def _convolution(
        self,
        step: Step,
        units: Tensor,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> Tensor:
        outputs, *cell = torch.unravel_index(units, step.value.shape[1:])
        size, kernel = units.new_tensor(input.shape[2:]), units.new_tensor(weight.shape[2:])
        spacing = units.new_tensor(dilation)
        centres = torch.stack(cell, 1) * units.new_tensor(stride)
        if isinstance(padding, str):
            margin = spacing * (kernel - 1) // 2 * (padding == "same")
        else:
            margin = units.new_tensor(padding)
        taps = torch.cartesian_prod(*(torch.arange(n).to(units) for n in weight.shape[2:]))
        places = (centres - margin)[:, None] + taps * spacing  # (units, taps, 2)
        on_map = ((places >= 0) & (places < size)).all(2)
        spots = places[..., 0] * size[1] + places[..., 1]
        first = outputs // (len(weight) // groups) * weight.shape[1]
        channels = first[:, None] + torch.arange(weight.shape[1]).to(units)
        windows = input[0].flatten(1)[channels[..., None], (spots * on_map)[:, None]]
        weights = self._weights(step, weight)[outputs].flatten(2)
        sums = (windows * on_map[:, None] * weights).sum(2)

        # Class maps come from a 1×1 convolution that is a dense layer in all but name. As a
        # convolution it would lead to one channel, and the whole trace to one pixel.
        if step is self.classifier and len(taps) == 1:
            unit, best = _positive(sums)
        else:
            unit, best = torch.arange(len(units)).to(units), sums.argmax(1)
        if step in self.in_blocks:
            peak = windows[unit, best].masked_fill(~on_map[unit], -torch.inf).argmax(1)
            spot = spots[unit, peak]
        else:
            row, column = centres[unit].minimum(size - 1).T
            spot = row * size[1] + column
        return channels[unit, best] * size.prod() + spot

    def _weights(self, step: Step, weight: Tensor) -> Tensor:
        contrasted = step is self.classifier and self.versus is not None
        return weight - weight[self.versus] if contrasted else weight


def _positive(products: Tensor) -> tuple[Tensor, ...]:
    return (products > 0).nonzero(as_tuple=True)


def _is_flattened_map(step: Step) -> bool:
    while step.value.ndim < 4 and step.operation in MOVES | UNIT_BY_UNIT and step.inputs:
        step = step.inputs[0]
    return step.value.ndim == 4 and step.value.shape[2:].numel() > 1


def _moved(step: Step, units: Tensor) -> Leads:
    """Number the inputs' units from 1, and let the step itself move the numbers."""
    numbers, start = {}, 1
    for source in step.inputs:
        count = source.value.numel()
        numbers[source] = torch.arange(start, start + count).double().view(source.value.shape)
        start += count
    origins = step.call(step.function, numbers.__getitem__).flatten()[units.cpu()]
    shifted = ((source, origins - own.min()) for source, own in numbers.items())
    return [
        (source, own[(own >= 0) & (own < source.value.numel())].to(units))
        for source, own in shifted
    ]


def _window_peaks(
    shape: torch.Size,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    *_: Any,
    dilation: Any = 1,
    **__: Any,
) -> Tensor:
    peaks = functional.max_pool2d_with_indices(
        input, kernel_size, stride, padding, dilation, ceil_mode=True
    )[1]
    return peaks[..., : shape[2], : shape[3]]
