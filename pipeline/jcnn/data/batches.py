"""Batches for training and validation: sampled on the host, composed on the device."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jcnn.data import groups, swap
from jcnn.data.augment import Augmentation
from jcnn.data.selection import strata
from jcnn.data.source import Source, chunks
from jcnn.data.swap import Scenes

TRUST_POWER = 4


class Batch(NamedTuple):
    images: Tensor
    """(batch, 3, H, W), in [0, 1]."""
    targets: Tensor
    """(batch, classes), boolean."""
    masks: Tensor
    """(batch, K, H, W), boolean: the evidence. Empty where there is none, or none is known."""


class Sampler:
    """Deals rows for ever, each row of a cell before any comes again, and cells by weight."""

    def __init__(
        self, rows: np.ndarray, cells: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        members = [cells == cell for cell in np.unique(cells)]
        self._turns = [(rows[own], round(weights[own].sum() / weights.min())) for own in members]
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
        donors: Rows that lend their backgrounds, or None for no swap.
        margins: The range of context that a swap keeps, as shares of the whole image's side.
        placement: Moves the evidence before it is pasted.
        tile: Train on squares of this side instead of whole images.
        artefact_donors: Rows that lend their artefacts, or their lack of any. None for no exchange.
        balance_groups: Let each of a class's groups count alike.
    """

    source: Source
    rows: np.ndarray
    seed: int
    augmentation: Augmentation = field(default_factory=Augmentation)
    donors: np.ndarray | None = None
    margins: tuple[float, float] = (0.0, 0.0)
    placement: Augmentation | None = None
    tile: int | None = None
    artefact_donors: np.ndarray | None = None
    balance_groups: bool = False

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._strata = strata(self.source.dataset.targets)
        if self.artefact_donors is not None:
            self._marked = self.artefact_donors[self.source.evidence.marked()[self.artefact_donors]]
        if self.donors is not None:
            self._with_evidence = self.donors[self.source.located[self.donors]]
            cases = self.rows[~self.source.clear[self.rows]]
            self._swapped_share = self.source.located[cases].mean() if len(cases) else 1
            kinds = self._strata[self.donors]
            # An unsure estimate may have missed the evidence, which would then be lent too.
            trust = self.source.evidence.confidence[self.donors].astype(float) ** TRUST_POWER + 1e-6
            odds = trust / np.bincount(kinds, trust)[kinds]  # Every class lends equally often.
            self._lender_odds = odds / odds.sum()

    @property
    def kinds(self) -> np.ndarray:
        return np.asarray(self._strata[self.rows])

    @property
    def groups(self) -> np.ndarray:
        return np.asarray(groups.codes(self.source.dataset)[self.rows] * self.balance_groups)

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
        return map(self.compose, chunks(self.rows, self.source.dataset.size))

    def compose(self, rows: np.ndarray) -> Batch:
        upload = self.source.device.upload
        targets = upload(self.source.dataset.targets[rows])
        if self.donors is None:
            scenes = self._load(rows)
            images, masks = scenes.images, scenes.evidence
        else:
            images, masks = self._swapped(rows, self.donors)
        images, masks = self.augmentation(images, masks)
        if self.tile and self.source.dataset.multilabel:  # A tile holds only some of the classes.
            targets = targets & masks.flatten(2).any(2)
        return Batch(images, targets, masks)

    def _swapped(self, rows: np.ndarray, donors: np.ndarray) -> tuple[Tensor, Tensor]:
        source, rng, upload = self.source, self._rng, self.source.device.upload
        # Images without a mask stay whole. As many clear ones must, or a seam would mean "clear".
        clear = source.clear[rows] & (rng.random(len(rows)) < self._swapped_share)
        shapes = np.where(clear, rng.choice(self._with_evidence, len(rows)), rows)
        scenes = self._load(shapes)
        kept = swap.kept_region(scenes, self._draw_margins(shapes))
        images, masks = scenes.images, scenes.evidence
        if clear.any():
            # A clear image gets a decoy: the same kind of cut from the same kind of image, with
            # no evidence in it. Then neither the seam nor the context inside it tells the class.
            is_decoy = upload(clear).view(-1, 1, 1, 1)
            decoys = self._backgrounds(rng.choice(self._with_evidence, len(rows)))
            images, masks = swap.paste(decoys, is_decoy, images), masks & ~is_decoy
        if self.placement:
            images, moved = self.placement(images, torch.cat([masks, kept], 1))
            masks, kept = moved[:, :-1], moved[:, -1:]
        backgrounds = self._backgrounds(rng.choice(donors, len(rows), p=self._lender_odds))
        unknown = ~kept.any((2, 3), keepdim=True)
        return swap.paste(images, kept | unknown, backgrounds), masks

    def _draw_margins(self, rows: np.ndarray) -> Tensor | float:
        """The less sure an estimate, the nearer to the widest: the evidence may lie beside it."""
        narrowest, widest = self.margins
        if widest == 0:
            return 0.0
        trust = self.source.evidence.confidence[rows] ** 2
        margins = self._rng.uniform(widest - trust * (widest - narrowest), widest)
        margins = margins.reshape(-1, 1, 1, 1)
        if self.tile:
            margins *= np.sqrt(np.prod(self.source.dataset.size)) / self.tile
        return self.source.device.upload(margins.astype(np.float32))

    def _load(self, rows: np.ndarray) -> Scenes:
        scenes = self._read(rows)
        if (donors := self.artefact_donors) is None:
            return scenes
        lenders, decoys = (
            self._read(self._rng.choice(p, len(rows))) for p in (donors, self._marked)
        )
        return scenes._replace(images=swap.exchange_artefacts(scenes, lenders, decoys))

    def _read(self, rows: np.ndarray) -> Scenes:
        if self.tile:
            return self.source.tiles(rows, self.tile, self._rng, on_evidence=True)
        return self.source.scenes(rows)

    def _backgrounds(self, rows: np.ndarray) -> Tensor:
        if self.tile:
            return swap.erase(self.source.tiles(rows, self.tile, self._rng, on_evidence=False))
        return self.source.backgrounds(rows)
