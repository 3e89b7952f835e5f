"""Batches for training and validation: sampled on the host, composed on the device."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from jcnn.data import groups, swap
from jcnn.data.augment import Augmentation
from jcnn.data.loader import Loader
from jcnn.data.selection import strata
from jcnn.data.swap import Scenes

TRUST_POWER = 4
MOST_REPEATS = 20  # Of the mean row, in a round of the sampler.


class Batch(NamedTuple):
    images: Tensor
    """(batch, 3, H, W), in [0, 1]."""
    targets: Tensor
    """(batch, classes), boolean."""
    masks: Tensor
    """(batch, K, H, W), boolean: the evidence. Empty where there is none, or none is known."""
    rows: np.ndarray | None = None


class Sampler:
    """Deals rows for ever, each row of a cell before any comes again, and cells by weight."""

    def __init__(
        self, rows: np.ndarray, cells: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        members = pd.Series(cells).groupby(cells).indices.values()
        # With very many cells, giving the rare ones their turns must not take rows × cells.
        unit = max(weights.min(), weights.sum() / (MOST_REPEATS * len(rows)))
        self._turns = [(rows[own], max(1, round(weights[own].sum() / unit))) for own in members]
        self._rng, self._queue = rng, rows[:0]

    def deal(self, count: int) -> np.ndarray:
        shuffle = self._rng.permutation
        while len(self._queue) < count:
            fresh = np.concatenate([np.resize(shuffle(rows), turns) for rows, turns in self._turns])
            self._queue = np.concatenate([self._queue, shuffle(fresh)])
        dealt, self._queue = self._queue[:count], self._queue[count:]
        return dealt


@dataclass(kw_only=True)
class Batches:
    """Makes batches of `rows`.

    Attributes:
        sources: The background sources, or None for no swap.
        margins: The range of context that a swap keeps, as shares of the whole image's side.
        placement: Moves the evidence before it is pasted.
        tile: Train on squares of this side instead of whole images.
        artefact_sources: Rows that give their artefacts, or their lack of any; or None.
        balance_groups: Let each of a class's groups count alike.
    """

    loader: Loader
    rows: np.ndarray
    seed: int
    augmentation: Augmentation = field(default_factory=Augmentation)
    sources: np.ndarray | None = None
    margins: tuple[float, float] = (0.0, 0.0)
    placement: Augmentation | None = None
    tile: int | None = None
    artefact_sources: np.ndarray | None = None
    balance_groups: bool = False

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._strata = strata(self.loader.dataset.targets)
        if self.artefact_sources is not None:
            self._marked = self.artefact_sources[
                self.loader.evidence.marked()[self.artefact_sources]
            ]
        if self.sources is not None:
            self._with_evidence = self.sources[self.loader.located[self.sources]]
            cases = self.rows[~self.loader.without_evidence[self.rows]]
            self._swapped_share = self.loader.located[cases].mean() if len(cases) else 1
            kinds = self._strata[self.sources]
            # An unsure estimate may have missed the evidence, which would then be pasted too.
            trust = (
                self.loader.evidence.confidence[self.sources].astype(float) ** TRUST_POWER + 1e-6
            )
            odds = trust / np.bincount(kinds, trust)[kinds]  # Every class comes equally often.
            self._source_odds = odds / odds.sum()

    @property
    def kinds(self) -> np.ndarray:
        return np.asarray(self._strata[self.rows])

    @property
    def groups(self) -> np.ndarray:
        return np.asarray(groups.codes(self.loader.dataset)[self.rows] * self.balance_groups)

    def weights(self, *, balance: bool) -> np.ndarray:
        """Return each row's share in a mean. With `balance`, the classes count alike."""
        return groups.weights(self.kinds, self.groups, balance=balance)

    def shuffled(
        self, batch_size: int, *, balance: bool, start: int = 0, share: tuple[int, int] = (0, 1)
    ) -> Iterator[Batch]:
        """Yield batches for ever. Each depends on the seed and its number alone.

        Args:
            balance: Draw every class equally often.
            start: The number of the first batch.
            share: Which of how many equal parts of each batch to make.
        """
        part, parts = share
        cells = groups.cells(self.kinds * (balance or self.balance_groups), self.groups)
        weights = self.weights(balance=balance)
        sampler = Sampler(self.rows, cells, weights, np.random.default_rng(self.seed))
        for number in itertools.count():
            rows = sampler.deal(-(-batch_size // parts) * parts)
            if number >= start:
                self._rng = np.random.default_rng([self.seed, 1 + number, part])
                torch.manual_seed(int(self._rng.integers(2**63)))
                yield self.compose(rows[part::parts])

    def in_order(self) -> Iterator[Batch]:
        return map(self.compose, self.loader.chunks(self.rows))

    def compose(self, rows: np.ndarray) -> Batch:
        upload = self.loader.device.upload
        targets = upload(self.loader.dataset.targets[rows])
        if self.sources is None:
            scenes = self._load(rows)
            images, masks = scenes.images, scenes.evidence
        else:
            images, masks = self._swapped(rows, self.sources)
        images, masks = self.augmentation(images, masks)
        if self.tile and self.loader.dataset.multilabel:  # A tile holds only some of the classes.
            targets = targets & masks.flatten(2).any(2)
        return Batch(images, targets, masks, rows)

    def _swapped(self, rows: np.ndarray, sources: np.ndarray) -> tuple[Tensor, Tensor]:
        loader, rng, upload = self.loader, self._rng, self.loader.device.upload
        # Images without a mask stay whole. So must as many without evidence, or a seam would tell.
        without_evidence = loader.without_evidence[rows] & (
            rng.random(len(rows)) < self._swapped_share
        )
        shapes = np.where(without_evidence, rng.choice(self._with_evidence, len(rows)), rows)
        scenes = self._load(shapes)
        kept = swap.kept_region(scenes, self._draw_margins(shapes))
        images, masks = scenes.images, scenes.evidence
        if without_evidence.any():
            # An image without evidence gets a decoy: the same kind of cut from the same kind of
            # image, but empty. Then neither the seam nor the context inside it tells the class.
            is_decoy = upload(without_evidence).view(-1, 1, 1, 1)
            decoys = self._backgrounds(rng.choice(self._with_evidence, len(rows)))
            images, masks = swap.paste(decoys, is_decoy, images), masks & ~is_decoy
        if self.placement:
            images, moved = self.placement(images, torch.cat([masks, kept], 1))
            masks, kept = moved[:, :-1], moved[:, -1:]
        backgrounds = self._backgrounds(rng.choice(sources, len(rows), p=self._source_odds))
        unknown = ~kept.any((2, 3), keepdim=True)
        return swap.paste(images, kept | unknown, backgrounds), masks

    def _draw_margins(self, rows: np.ndarray) -> Tensor | float:
        """The less sure an estimate, the nearer to the widest: the evidence may lie beside it."""
        narrowest, widest = self.margins
        if widest == 0:
            return 0.0
        trust = self.loader.evidence.confidence[rows] ** 2
        margins = self._rng.uniform(widest - trust * (widest - narrowest), widest)
        margins = margins.reshape(-1, 1, 1, 1)
        if self.tile:
            margins *= np.sqrt(np.prod(self.loader.dataset.size)) / self.tile
        return self.loader.device.upload(margins.astype(np.float32))

    def _load(self, rows: np.ndarray) -> Scenes:
        scenes = self._read(rows)
        if (sources := self.artefact_sources) is None:
            return scenes
        others, decoys = (
            self._read(self._rng.choice(p, len(rows))) for p in (sources, self._marked)
        )
        return scenes._replace(images=swap.exchange_artefacts(scenes, others, decoys))

    def _read(self, rows: np.ndarray) -> Scenes:
        if self.tile:
            return self.loader.tiles(rows, self.tile, self._rng, on_evidence=True)
        return self.loader.scenes(rows)

    def _backgrounds(self, rows: np.ndarray) -> Tensor:
        if self.tile:
            return swap.erase(self.loader.tiles(rows, self.tile, self._rng, on_evidence=False))
        return self.loader.backgrounds(rows)
