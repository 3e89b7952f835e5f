"""Take a finding out of its carriers, or put it into other images, to see what a model does.

Example:
    >>> change = finding.intervention
    >>> rows = np.array(change.addable[:16])
    >>> images = to_unit_range(torch.from_numpy(dataset.images(rows)))
    >>> changed, control = change.add(images, rows, dataset)
    >>> effect = model(changed) - model(control)
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from jcnn.annotations import rle
from jcnn.data import swap
from jcnn.data.dataset import Dataset
from jcnn.data.images import inner_size
from jcnn.models.edges import sharpen
from jcnn.plan import Record, Size
from jcnn.shortcuts.scan import pictures
from jcnn.shortcuts.scan.pictures import Box
from jcnn.shortcuts.scan.qualities import QUALITIES

RIM = 0.012  # Of a picture's long side. Compression and resizing smear a mark this far.


class Pair(NamedTuple):
    """The finding's effect is the difference between a model's answers to these two.

    Attributes:
        control: Disturbed as much as `changed`, but with the finding as it was.
    """

    changed: Tensor
    control: Tensor


class Stencil(Record):
    """A boolean mask that JSON can hold."""

    size: Size
    runs: str

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        return cls(size=mask.shape, runs=rle.encode(mask))

    def at(self, height: int, width: int) -> Tensor:
        """Return the share of each pixel that it covers, (1, height, width)."""
        mask = torch.from_numpy(rle.decode(self.runs, self.size).astype(np.float32))
        return pictures.resize(mask[None], (height, width))


class Intervention(Record):
    """Both methods take and return images (batch, 3, H, W) in [0, 1], on any device.

    The images are the `rows` of the scanned `dataset`, fitted to any input size, as
    `dataset.at(size).images(rows)` gives them. Other rows' pixels are read from `dataset`, so pass
    it at that size. The same call always gives the same result.

    Attributes:
        removable: Rows of the finding's class that carry it. `remove` takes these.
        addable: Rows of the other classes that lack it. `add` takes these.
    """

    removable: list[int]
    addable: list[int]

    def remove(self, images: Tensor, rows: np.ndarray, dataset: Dataset) -> Pair:
        return _for_each(self._remove, images, rows, dataset)

    def add(self, images: Tensor, rows: np.ndarray, dataset: Dataset) -> Pair:
        return _for_each(self._add, images, rows, dataset)

    @abstractmethod
    def _remove(self, picture: Tensor, row: int, dataset: Dataset) -> Pair: ...

    @abstractmethod
    def _add(self, picture: Tensor, row: int, dataset: Dataset) -> Pair: ...


class MoveMark(Intervention):
    """Paints a mark over, or pastes a carrier's.

    The control of a removal paints over as much right beside the mark. That of an addition pastes
    the same shape from an image without the mark.

    Attributes:
        boxes: Where the stencil lies in each removable row.
        stretches: Whether the mark takes the shape of the picture, as a frame does.
    """

    kind: Literal["mark"] = "mark"
    stencil: Stencil
    boxes: dict[int, Box]
    stretches: bool

    def _remove(self, picture: Tensor, row: int, dataset: Dataset) -> Pair:
        mark = self._region(self.boxes[row], picture)
        distances = swap.distance_to(mark[None])[0].masked_fill(mark, torch.inf)
        beside = distances <= distances.flatten().kthvalue(int(mark.sum().clamp(min=1))).values
        changed, control = swap.paint_over(
            picture.expand(2, -1, -1, -1), torch.stack([mark, beside | mark])
        )
        return Pair(changed, torch.where(mark, picture, control))

    def _add(self, picture: Tensor, row: int, dataset: Dataset) -> Pair:
        source = _other(self.removable, row)
        carrier, box = pictures.read(dataset, source), self.boxes[source]
        if self.stretches:
            carrier = pictures.resize(carrier, picture.shape[1:])
        blank = pictures.resize(
            pictures.read(dataset, _other(self.addable, row)), carrier.shape[1:]
        )
        # The mark keeps its size, and its place relative to the room that it has.
        top, left, height, width = pictures.in_pixels(box, carrier)
        down = round((carrier.shape[1] - picture.shape[1]) * _along(top, height, carrier.shape[1]))
        across = round(
            (carrier.shape[2] - picture.shape[2]) * _along(left, width, carrier.shape[2])
        )
        layers = torch.cat([carrier, blank, self._region(box, carrier, rim=0)])
        carrier, blank, mark = pictures.cut(layers, down, across, *picture.shape[1:]).split(3)
        return Pair(torch.lerp(picture, carrier, mark), torch.lerp(picture, blank, mark))

    def _region(self, box: Box, picture: Tensor, rim: float = RIM) -> Tensor:
        top, left, height, width = pictures.in_pixels(box, picture)
        placed = pictures.cut(self.stencil.at(height, width), -top, -left, *picture.shape[1:])
        reach = round(rim * max(picture.shape))
        return functional.max_pool2d(placed, 2 * reach + 1, 1, reach) > 0.25


class SwapScenery(Intervention):
    """Moves the object onto a background of the other side. The control takes one of its own side.

    Attributes:
        objects: Where the object is thought to be, in each removable and addable row.
    """

    kind: Literal["scenery"] = "scenery"
    objects: dict[int, Stencil]

    def _remove(self, picture: Tensor, row: int, dataset: Dataset) -> Pair:
        return self._move(picture, row, dataset, self.addable, self.removable)

    def _add(self, picture: Tensor, row: int, dataset: Dataset) -> Pair:
        return self._move(picture, row, dataset, self.removable, self.addable)

    def _move(self, picture: Tensor, row: int, dataset: Dataset, *sides: list[int]) -> Pair:
        size, sources = picture.shape[1:], [_other(side, row) for side in sides]
        scenes = torch.stack(
            [pictures.resize(pictures.read(dataset, one), size) for one in sources]
        )
        theirs = torch.stack([self.objects[one].at(*size) for one in sources]) > 0.5
        backgrounds = swap.erase(swap.Scenes(scenes, theirs, torch.zeros_like(theirs)))
        own = sharpen(0.05 + 0.9 * self.objects[row].at(*size)[None], picture[None]) > 0.5
        return Pair(*swap.paste(picture, own, backgrounds))


class ShiftQuality(Intervention):
    """Shifts a quality of the picture to the other side's level. The control is the image itself.

    Attributes:
        size: The input size at which the amounts were measured.
    """

    kind: Literal["quality"] = "quality"
    quality: str
    size: Size
    removal: float
    addition: float

    def _remove(self, picture: Tensor, row: int, dataset: Dataset) -> Pair:
        return self._shift(picture, dataset.own_sizes[row], self.removal)

    def _add(self, picture: Tensor, row: int, dataset: Dataset) -> Pair:
        return self._shift(picture, dataset.own_sizes[row], self.addition)

    def _shift(self, picture: Tensor, own: Size, amount: float) -> Pair:
        measured = pictures.resize(picture, inner_size(own, self.size))
        shifted = QUALITIES[self.quality].change(measured, amount, max(measured.shape) / max(own))
        return Pair(picture + pictures.resize(shifted - measured, picture.shape[1:]), picture)


AnyIntervention = Annotated[MoveMark | SwapScenery | ShiftQuality, Field(discriminator="kind")]


def _for_each(
    change: Callable[[Tensor, int, Dataset], Pair],
    images: Tensor,
    rows: np.ndarray,
    dataset: Dataset,
) -> Pair:
    """Change each picture, and leave its padding alone."""
    changed, control = (images.to("cpu", torch.float32, copy=True) for _ in Pair._fields)
    for at, row in enumerate(map(int, rows)):
        views = [pictures.unpadded(side[at], dataset.own_sizes[row]) for side in (changed, control)]
        for view, result in zip(views, change(views[0].clone(), row, dataset), strict=True):
            view.copy_(result.clamp(0, 1))
    return Pair(changed.to(images), control.to(images))


def _other(rows: list[int], row: int) -> int:
    """Draw one of the rows for this one: another, if there is one."""
    return int(np.random.default_rng(row).choice([one for one in rows if one != row] or rows))


def _along(start: int, length: int, side: int) -> float:
    return float(np.clip(start / max(1, side - length), 0, 1))
