"""Propose marks that keep their place: frames, corner tags, captions and watermarks.

Even a faint one shows in the mean of its class (Dekel et al. 2017).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import disk
from torch import Tensor

from jcnn.data.dataset import Dataset
from jcnn.data.source import chunks
from jcnn.shortcuts.scan import patterns, pictures
from jcnn.shortcuts.scan.pictures import Box
from jcnn.shortcuts.scan.search import ByRow, Search

SIZE = (128, 128)
SURPRISE = 4  # How many times the energy that chance would leave in the difference of two means.
FAINTEST = 0.3  # Of the strongest part of a mark.
MOST_A_CLASS = 3
ROUNDS = 2
LEAST_EDGE = 0.2  # The energy of the edges that its carriers share, and the others lack.
LARGEST = 0.6  # Of the picture. What is larger is its background.
LONGEST_WAY = 3  # A frame runs along at least this many sides.


@dataclass(kw_only=True)
class FixedMark(patterns.Mark):
    box: Box
    matches: ByRow

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.matches(rows)

    def boxes(self, rows: np.ndarray) -> list[Box]:
        return [self.box] * len(rows)


def propose(search: Search) -> Iterator[FixedMark]:
    described = torch.cat([part.bfloat16() for part in _describe(search.dataset, search.rows)])
    for label in search.labels:
        members = search.members(label)
        difference = _difference(described, members, ~members)
        chance = patterns.CHANNELS / 4 * (1 / members.sum() + 1 / (~members).sum())
        energy = _energy(difference)
        for _ in range(MOST_A_CLASS):
            if energy.max() < SURPRISE * chance:
                break
            region = _strongest(energy)
            energy[ndimage.binary_dilation(region, iterations=4)] = 0
            if mark := _refine(search, label, described, difference, region):
                yield mark


def _refine(
    search: Search, label: int, described: Tensor, difference: Tensor, region: np.ndarray
) -> FixedMark | None:
    """Take turns at finding the carriers of a template, and the template of those carriers."""
    members = search.members(label)
    for round_ in range(ROUNDS + 1):
        template = difference * torch.from_numpy(region)
        scores = _score(described, template)
        if (valley := patterns.find_valley(scores, members)) is None:
            return None
        carried = scores > valley.threshold
        if round_ < ROUNDS and (carried & members).any():
            difference = _difference(described, carried & members, ~carried)
            region = _strongest(_energy(difference), near=region)
    own, others = (_energy(_mean(described, side)[patterns.EDGES]) for side in (carried, ~carried))
    edge = (own - others)[region].max()
    if (
        not valley
        or valley.doubt > patterns.MOST_DOUBT
        or edge < LEAST_EDGE
        or region.mean() > LARGEST
    ):
        return None
    down, across = patterns.bounds(region)
    is_frame = _is_frame(region)
    return FixedMark(
        kind="frame" if is_frame else "mark",
        label=label,
        description="A frame" if is_frame else f"A mark {_place(region)}",
        stencil=region[down, across],
        threshold=valley.threshold,
        fixed=True,
        box=(
            down.start / SIZE[0],
            across.start / SIZE[1],
            down.stop / SIZE[0],
            across.stop / SIZE[1],
        ),
        matches=ByRow(partial(_match, search.dataset, template)),
    )


def _describe(dataset: Dataset, rows: np.ndarray) -> Iterator[Tensor]:
    for batch in chunks(rows, SIZE):
        stretched = [pictures.resize(picture, SIZE) for picture in pictures.each(dataset, batch)]
        yield patterns.describe(torch.stack(stretched))


def _match(dataset: Dataset, template: Tensor, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([_score(part, template) for part in _describe(dataset, rows)])


def _score(described: Tensor, template: Tensor) -> np.ndarray:
    used = template.flatten().nonzero()[:, 0]
    weights = template.flatten()[used]
    return torch.cat(
        [part.flatten(1)[:, used].float() @ weights for part in described.split(64)]
    ).numpy()


def _difference(described: Tensor, first: np.ndarray, second: np.ndarray) -> Tensor:
    return _mean(described, first) - _mean(described, second)


def _mean(described: Tensor, chosen: np.ndarray) -> Tensor:
    weights = torch.from_numpy(chosen / chosen.sum()).to(described)
    return (weights @ described.flatten(1)).float().view(described.shape[1:])


def _energy(difference: Tensor) -> np.ndarray:
    return ndimage.uniform_filter(difference.square().sum(0).numpy(), 3)


def _strongest(energy: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
    """Return the region round the highest energy, or round the highest within `near`."""
    sought = energy if near is None else energy * near
    strong = energy >= FAINTEST * sought.max()
    parts, _ = ndimage.label(ndimage.binary_dilation(strong, disk(4)))  # Letters make one word.
    own = strong & (parts == parts.flat[sought.argmax()])
    return own | ndimage.binary_closing(own, disk(2))


def _is_frame(region: np.ndarray) -> bool:
    depth = len(region) // 6
    sides = (np.rot90(region, turns)[:depth].any(0).mean() for turns in range(4))
    return sum(side > 0.7 for side in sides) >= LONGEST_WAY


def _place(region: np.ndarray) -> str:
    down, across = (int(3 * at / len(region)) for at in ndimage.center_of_mass(region))
    words = f"{('top', '', 'bottom')[down]} {('left', '', 'right')[across]}".strip()
    return f"at the {words or 'centre'}"
