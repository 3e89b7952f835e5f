"""Propose marks that may lie anywhere: a repeat gives a template to seek in every image."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import convex_hull_image, disk
from torch import Tensor

from jcnn.shortcuts.scan import patterns, pictures, repeats
from jcnn.shortcuts.scan.marks import Mark
from jcnn.shortcuts.scan.matching import match
from jcnn.shortcuts.scan.search import ByRow, Search
from jcnn.shortcuts.scan.views import OneScale

FEWEST_TRIED, MOST_TRIED = 6, 12
REACH = 40  # Pixels that a first template may extend from its corner.
GROWTH = 12  # Pixels that it may then gain on each side, in each round.
ROUNDS = 2
MOST_WINDOWS = 64
LEAST_EDGE, FAINTEST = 0.35, 0.4  # Of an edge's energy: in itself, and against the strongest.
FEWEST_EDGE_PIXELS = 16
SCALES = (0.62, 0.72, 0.85, 1, 1.18, 1.4, 1.62)
# Parts of objects give blurred templates. So do plain dots, which must be small and stand apart.
CRISP, LARGEST_BLURRED = 0.5, 36
MOST_EARLY_DOUBT = {True: 0.9, False: 0.6}
MOST_DOUBT = {True: 0.65, False: 0.25}
SURE = 0.05


class Template(NamedTuple):
    """`weights` are (channels, height, width), and zero outside the `stencil`."""

    weights: Tensor
    stencil: np.ndarray
    is_crisp: bool


class Attempt(NamedTuple):
    """A template, its best match in each of some rows, and where the true matches begin."""

    template: Template
    matches: Callable[[np.ndarray], np.ndarray]
    valley: patterns.Valley

    @property
    def is_promising(self) -> bool:
        return self.valley.doubt <= MOST_EARLY_DOUBT[self.template.is_crisp]

    @property
    def is_clear(self) -> bool:
        return self.valley.doubt <= MOST_DOUBT[self.template.is_crisp]

    def carries(self, rows: np.ndarray) -> np.ndarray:
        return self.matches(rows)[:, 0] > self.valley.threshold


def propose(search: Search, known: Sequence[Mark]) -> Iterator[Mark]:
    """Yield marks other than the `known` ones."""
    view, rows, known = OneScale(search.dataset), search.rows, list(known)
    most = int(np.clip(len(search.labels), FEWEST_TRIED, MOST_TRIED))
    if not (starts := list(islice(_first_templates(search, view, known), most))):
        return
    matches = match(view, [template.weights for _, template in starts], rows).swapaxes(0, 1)
    for (label, template), found in zip(starts, matches, strict=True):
        valley = patterns.find_valley(found[:, 0], search.members(label))
        if valley is None or valley.doubt > MOST_EARLY_DOUBT[template.is_crisp]:
            continue
        carried = found[:, 0] > valley.threshold
        boxes = view.shares(rows[carried], found[carried, 1:])
        is_new = not any(mark.explains(rows[carried], boxes) for mark in known)
        if is_new and (mark := _Refiner(search, view, label).refine(found, carried)):
            known.append(mark)
            yield mark


def _first_templates(
    search: Search, view: OneScale, known: list[Mark]
) -> Iterator[tuple[int, Template]]:
    members = {label: search.members(label) for label in search.labels}
    found = repeats.find(map(view.picture, search.rows), members, search.units[search.rows])
    for repeat in islice(found, 3 * MOST_TRIED):
        rows, points = search.rows[repeat.images], np.tile(repeat.places, 2)
        boxes = view.shares(rows, _grown(points, repeats.WINDOW // 2))
        if not any(mark.explains(rows, boxes) for mark in known):
            windows = _windows(view, rows, _grown(points, REACH))
            # Until there are false matches, the same windows stand in for them, out of register.
            shifts = product((-REACH // 2, REACH // 2), repeat=2)
            false = torch.cat([windows.roll(shift, (2, 3)) for shift in shifts])
            if template := _fit(windows, false):
                yield repeat.label, template


class _Refiner:
    def __init__(self, search: Search, view: OneScale, label: int) -> None:
        self._search, self._view, self._label = search, view, label
        self._rows, self._members = search.rows, search.members(label)

    def refine(self, found: np.ndarray, carried: np.ndarray) -> Mark | None:
        """Take turns at fitting a template to matches and at matching it. Then try other sizes."""
        attempts: list[Attempt] = []
        while len(attempts) < ROUNDS and (template := self._refit(found, carried)):
            if (attempt := self._attempt(template, scales=(1,))) is None:
                break
            attempts.append(attempt)
            if attempt.valley.doubt < SURE or not attempt.is_promising:
                break
            found, carried = attempt.matches(self._rows), attempt.carries(self._rows)
        if not (clear := [attempt for attempt in attempts if attempt.is_clear]):
            return None
        best = min(clear, key=lambda attempt: attempt.valley.doubt)
        if self._gap(best) < 0.9:
            resized = self._attempt(best.template, SCALES)
            if resized and resized.is_clear and self._gap(resized) > 1.1 * self._gap(best):
                best = resized
        valley = patterns.find_valley(best.matches(self._search.sample)[:, 0], self._members)
        if valley is None or not best._replace(valley=valley).is_clear:
            return None
        return Mark(
            kind="mark",
            label=self._label,
            description="A mark",
            stencil=best.template.stencil,
            stretches=False,
            scores=lambda rows: best.matches(rows)[:, 0],
            threshold=valley.threshold,
            boxes=lambda rows: self._view.shares(rows, best.matches(rows)[:, 1:]),
        )

    def _gap(self, attempt: Attempt) -> float:
        return self._search.gap(attempt.carries(self._rows), self._label)

    def _refit(self, found: np.ndarray, carried: np.ndarray) -> Template | None:
        """Fit a template to the carriers' matches, against the best matches in other classes."""
        ranked, boxes = np.argsort(-found[:, 0]), _grown(found[:, 1:], GROWTH)
        own = np.flatnonzero(self._members & carried)
        false = ranked[(~self._members & ~carried)[ranked]]
        if len(own) < patterns.FEWEST_CARRIERS or not len(false):
            return None
        return _fit(*(_windows(self._view, self._rows[some], boxes[some]) for some in (own, false)))

    def _attempt(self, template: Template, scales: Sequence[float]) -> Attempt | None:
        size = np.array(template.stencil.shape)
        variants = [pictures.resize(template.weights, (scale * size).tolist()) for scale in scales]
        by_scale = ByRow(partial(match, self._view, variants))
        # Each scale is measured against its own chance matches.
        usual, high = np.quantile(by_scale(self._rows)[~self._members, :, 0], [0.3, 0.8], axis=0)

        def best(rows: np.ndarray) -> np.ndarray:
            found = by_scale(rows)
            found[..., 0] = (found[..., 0] - usual) / (high - usual + 1e-3)
            return found[np.arange(len(rows)), found[..., 0].argmax(1)]

        valley = patterns.find_valley(best(self._rows)[:, 0], self._members)
        return Attempt(template, best, valley) if valley else None


def _grown(boxes: np.ndarray, margin: int) -> np.ndarray:
    return boxes.astype(int) + margin * np.array([-1, -1, 1, 1])


def _windows(view: OneScale, rows: np.ndarray, boxes: np.ndarray) -> Tensor:
    """Describe what lies in boxes of one size."""
    size = boxes[0, 2:] - boxes[0, :2]
    pairs = zip(rows[:MOST_WINDOWS], boxes[:, :2], strict=False)
    return torch.stack(
        [pictures.cut(patterns.describe(view.picture(row)), *start, *size) for row, start in pairs]
    )


def _fit(windows: Tensor, false: Tensor) -> Template | None:
    """Fit a template to the edges that the windows share near their middle."""
    mean, chance = windows.mean(0), 1 / len(windows)
    energy = ndimage.uniform_filter(mean[patterns.EDGES].square().sum(0).numpy(), 2) - chance
    middle = tuple(slice(side // 2 - GROWTH, side // 2 + GROWTH) for side in energy.shape)
    strong = energy > max(LEAST_EDGE, FAINTEST * energy[middle].max())
    parts, _ = ndimage.label(ndimage.binary_dilation(strong, disk(3)))
    edges = strong & np.isin(parts, parts[middle][parts[middle] > 0])
    if edges.sum() < FEWEST_EDGE_PIXELS:
        return None
    stencil = convex_hull_image(edges)
    down, across = patterns.bounds(stencil)
    is_crisp = bool(np.quantile(patterns.crispness(mean)[edges], 0.9) - chance >= CRISP)
    if not is_crisp and max(stencil[down, across].shape) > LARGEST_BLURRED:
        return None
    weights = torch.zeros_like(mean)
    weights[:, stencil] = patterns.discriminant(windows[:, :, stencil], false[:, :, stencil])
    return Template(weights[:, down, across], stencil[down, across], is_crisp)
