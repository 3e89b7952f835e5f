"""Propose marks that may lie anywhere: a repeat gives a template to seek in every image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import convex_hull_image, disk
from torch import Tensor

from jcnn.progress import track
from jcnn.shortcuts.scan import patterns, pictures, repeats
from jcnn.shortcuts.scan.pictures import Box
from jcnn.shortcuts.scan.search import ByRow, Search

USUAL_SIDE, LONGEST_SIDE, SHORTEST_SIDE = 256, 320, 24
REACH = 40  # Pixels that a template may extend from its first corner.
MOST_TRIED = 6
MOST_AVERAGED = 48
LEAST_EDGE, FAINTEST = 0.35, 0.4
FEWEST_EDGE_PIXELS = 16
MOST_EARLY_DOUBT = 0.85
SCALES = (1.0, 0.87, 1.15, 0.76, 1.32)


class Template(NamedTuple):
    """`weights` are (channels, height, width), and zero outside the `stencil`."""

    weights: Tensor
    stencil: np.ndarray


class Matcher:
    """Reads pictures at one scale, so that a mark of so many pixels is as large in all of them."""

    def __init__(self, search: Search) -> None:
        self._dataset = search.dataset
        own, canvas = self._dataset.own_sizes, np.array(self._dataset.size)
        longest = own.max(1, keepdims=True)
        common = min(1, USUAL_SIDE / np.median(longest), np.median((canvas / own).min(1)))
        scales = np.minimum(common, LONGEST_SIDE / longest)
        self.sizes = (own * scales).round().astype(int).clip(SHORTEST_SIDE)

    def picture(self, row: int) -> Tensor:
        return pictures.resize(pictures.read(self._dataset, row), self.sizes[row])

    def mean(self, rows: np.ndarray, boxes: np.ndarray, size: Sequence[int]) -> Tensor:
        """Average the described windows at (top, left, height, width), resized to one size."""
        pairs = list(zip(rows, boxes.astype(int), strict=True))[:MOST_AVERAGED]
        windows = (pictures.cut(patterns.describe(self.picture(row)), *box) for row, box in pairs)
        return torch.stack([pictures.resize(window, size) for window in windows]).mean(0)

    def match(self, templates: list[Tensor], rows: np.ndarray) -> np.ndarray:
        """Return each template's best score, top, left, height and width: (rows, templates, 5)."""
        found = np.zeros((len(rows), len(templates), 5))
        found[..., 3:] = [template.shape[1:] for template in templates]
        # A few sizes of transform serve all pictures, and each needs the templates' spectra once.
        padded = (self.sizes[rows] + 31) // 32 * 32
        size, spectra = [0, 0], torch.empty(0)
        for at in track(np.lexsort(padded.T), "Looking for marks", len(rows)):
            if padded[at].tolist() != size:
                size = padded[at].tolist()
                spectra = (
                    torch.stack([torch.fft.rfft2(one, size) for one in templates])
                    .conj()
                    .resolve_conj()
                )
            spectrum = torch.fft.rfft2(patterns.describe(self.picture(rows[at])), size)
            maps = np.stack(
                [torch.fft.irfft2((spectrum * one).sum(0), size).numpy().ravel() for one in spectra]
            )
            corners = np.column_stack(np.divmod(maps.argmax(1), size[1]))
            # The transform wraps round, so a window that starts before the picture comes last.
            corners -= size * (corners + found[at, :, 3:] / 2 > size)
            found[at, :, 0], found[at, :, 1:3] = maps.max(1), corners
        return found

    def match_best(self, variants: list[Tensor], rows: np.ndarray) -> np.ndarray:
        found = self.match(variants, rows)
        return found[np.arange(len(rows)), found[..., 0].argmax(1)]


@dataclass(kw_only=True)
class MovingMark(patterns.Mark):
    sizes: np.ndarray
    matches: ByRow

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.matches(rows)[:, 0]

    def boxes(self, rows: np.ndarray) -> list[Box]:
        starts, extents = np.split(self.matches(rows)[:, 1:], 2, 1)
        corners = np.hstack([starts, starts + extents]) / np.tile(self.sizes[rows], 2)
        return [tuple(box) for box in corners.round(4).tolist()]


def propose(search: Search, known: Sequence[patterns.Mark]) -> list[MovingMark]:
    """Return marks other than the `known` ones."""
    matcher, rows = Matcher(search), search.rows
    members = {label: search.members(label) for label in search.labels}
    explained = [mark.carries(rows) for mark in known]
    starts: list[tuple[int, Template]] = []
    for repeat in islice(
        repeats.find(map(matcher.picture, rows), members, search.units[rows]), 4 * MOST_TRIED
    ):
        side = 2 * REACH
        boxes = np.hstack([repeat.places - REACH, np.full_like(repeat.places, side)])
        if len(starts) < MOST_TRIED and not any(own[repeat.images].all() for own in explained):
            template = _template(matcher.mean(rows[repeat.images], boxes, (side, side)), len(boxes))
            starts += [(repeat.label, template)] if template else []
    if not starts:
        return []
    marks = []
    first = matcher.match([template.weights for _, template in starts], rows).swapaxes(0, 1)
    for (label, _), found in zip(starts, first, strict=True):
        valley = patterns.find_valley(found[:, 0], members[label])
        if valley is None or valley.doubt > MOST_EARLY_DOUBT:
            continue
        carried = found[:, 0] > valley.threshold
        is_new = not any(own[carried].mean() > 0.8 for own in explained)
        if is_new and (mark := _refine(search, matcher, label, found, carried)):
            marks.append(mark)
            explained.append(mark.carries(rows))
    return marks


def _refine(
    search: Search, matcher: Matcher, label: int, found: np.ndarray, carried: np.ndarray
) -> MovingMark | None:
    """Make a template of all the carriers, and take from it what the best false matches share."""
    rows, members = search.rows, search.members(label)
    boxes = found[:, 1:] + [-REACH / 2, -REACH / 2, REACH, REACH]
    size = boxes[0, 2:].astype(int).tolist()
    lookalikes = np.flatnonzero(~members & ~carried)
    lookalikes = lookalikes[np.argsort(-found[lookalikes, 0])]
    if not (own := carried & members).any() or not len(lookalikes):
        return None
    mean, false = (matcher.mean(rows[some], boxes[some], size) for some in (own, lookalikes))
    if (template := _template(mean, min(own.sum(), MOST_AVERAGED), false)) is None:
        return None
    best = None
    for scales in (SCALES[:1], SCALES):
        matches = ByRow(
            partial(matcher.match_best, [_scale(template.weights, by) for by in scales])
        )
        valley = patterns.find_valley(matches(rows)[:, 0], members)
        if valley is None or valley.doubt > MOST_EARLY_DOUBT:
            break
        best = matches, valley
        if valley.doubt < patterns.MOST_DOUBT / 4:
            break
    if best is None or best[1].doubt > patterns.MOST_DOUBT:
        return None
    return MovingMark(
        kind="mark",
        label=label,
        description="A mark",
        stencil=template.stencil,
        threshold=best[1].threshold,
        fixed=False,
        sizes=matcher.sizes,
        matches=best[0],
    )


def _scale(weights: Tensor, scale: float) -> Tensor:
    return pictures.resize(weights, [scale * side for side in weights.shape[1:]]) / scale**1.5


def _template(mean: Tensor, count: int, false: Tensor | None = None) -> Template | None:
    """Cut the mark out of the mean of `count` windows: the shared edges near the middle."""
    energy = ndimage.uniform_filter(mean[patterns.EDGES].square().sum(0).numpy(), 2) - 1 / count
    middle = tuple(slice(side // 2 - REACH // 4, side // 2 + REACH // 4) for side in energy.shape)
    strong = energy > max(LEAST_EDGE, FAINTEST * energy[middle].max())
    parts, _ = ndimage.label(ndimage.binary_dilation(strong, disk(3)))
    edges = strong & np.isin(parts, parts[middle][parts[middle] > 0])
    if edges.sum() < FEWEST_EDGE_PIXELS:
        return None
    stencil = convex_hull_image(edges)
    down, across = patterns.bounds(stencil)
    weights = (mean if false is None else mean - false / 2) * torch.from_numpy(stencil)
    return Template(weights[:, down, across], stencil[down, across])
