"""Paste evidence on backgrounds that are chosen by content, for the audit and for cached training.

An image keeps its backgrounds when others are added, and so their cached features stay of use.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from jcnn.data import selection, swap
from jcnn.data.loader import Loader
from jcnn.data.scenery import bars, scenery
from jcnn.data.swap import Scenes
from jcnn.device import CPU, chunks
from jcnn.progress import track

MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """Images, and the background sources among them.

    Attributes:
        load: Rows to their scenes.
        targets: (rows, classes), boolean.
        lots: (rows,), a random uint64 that stays with an image.
        sources: The rows whose backgrounds are used. They should come from the data that the model
            learned from, where a background goes with a class.
        without_evidence: (rows,), true where there is none. A patch then stands in for it.
        margin: The context kept with the evidence, as a share of the side.
        marked: The rows that have artefacts. If given, those are swapped and not backgrounds.
    """

    load: Callable[[np.ndarray], Scenes]
    size: tuple[int, int]
    targets: np.ndarray
    lots: np.ndarray
    sources: np.ndarray
    without_evidence: np.ndarray
    margin: float = 0.0
    marked: np.ndarray | None = None
    where: torch.device = CPU

    @classmethod
    def of(cls, loader: Loader, sources: np.ndarray, **more: Any) -> Self:
        dataset = loader.dataset
        return cls(
            load=loader.scenes,
            size=dataset.size,
            targets=dataset.targets,
            lots=dataset.lots(),
            sources=sources,
            without_evidence=loader.without_evidence,
            margin=float(np.mean(loader.evidence.summary.margins)),
            where=loader.device.where,
            **more,
        )

    @classmethod
    def of_artefacts(cls, loader: Loader, sources: np.ndarray, **more: Any) -> Self:
        return cls.of(loader, sources, marked=sources[loader.evidence.marked()[sources]], **more)

    def swappable(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows that can be swapped: none, unless two classes have masks."""
        kinds = selection.strata(self.targets)
        rows = rows[np.isin(kinds[rows], kinds[self.sources])]
        possible = (
            len(np.unique(kinds[self.sources])) > 1
            and not self.without_evidence[self.sources].all()
        )
        return rows if possible else rows[:0]

    def swaps(
        self, subjects: np.ndarray, same_class: Sequence[bool], seed: int
    ) -> Iterator[tuple[np.ndarray, Scenes, Tensor, list[Tensor]]]:
        """Paste the subjects' evidence on a background of their own class, or of another.

        Yields:
            For each batch: its rows, their scenes, the region kept, and the pasted images for
            each item of `same_class`.
        """
        kinds, sources = selection.strata(self.targets), self.sources
        pools = {kind: sources[kinds[sources] == kind] for kind in np.unique(kinds[sources])}
        rng = np.random.default_rng(seed)
        shape_salt, *salts = rng.integers(2**63, size=1 + len(same_class), dtype=np.uint64)

        def source(row: int, same: bool, salt: np.uint64) -> int:
            others = [kind for kind in pools if kind != kinds[row]]
            pool = pools[kinds[row] if same else others[int(self.lots[row] ^ salt) % len(others)]]
            return self._draw(pool[pool != row] if len(pool) > 1 else pool, row, salt)

        batches = chunks(subjects, self.size, self.where)
        for rows in track(batches, "Swapping backgrounds", len(batches)):
            scenes = self.load(rows)
            kept, pasted = self._kept(rows, scenes, shape_salt), []
            for same, salt in zip(same_class, salts, strict=True):
                others = self.load(np.array([source(row, same, salt) for row in rows]))
                pasted.append(self._paste(rows, scenes, kept, others, shape_salt))
            yield rows, scenes, kept, pasted

    def _paste(
        self, rows: np.ndarray, scenes: Scenes, kept: Tensor, others: Scenes, salt: np.uint64
    ) -> Tensor:
        if self.marked is not None:
            decoys = self.load(np.array([self._draw(self.marked, row, salt) for row in rows]))
            return swap.exchange_artefacts(scenes, others, decoys)
        if self.margin:  # A spot leaves a small hole, and anatomy must stay in its place.
            return swap.paste(scenes.images, kept, swap.erase(others))
        backgrounds = swap.paste(scenes.images, bars(scenes.images), scenery(others))
        return swap.paste(scenes.images, kept, backgrounds)

    def _kept(self, rows: np.ndarray, scenes: Scenes, salt: np.uint64) -> Tensor:
        if self.marked is not None:
            return ~scenes.shortcut_patches
        if (without_evidence := self.without_evidence[rows]).any():
            with_evidence = self.sources[~self.without_evidence[self.sources]]
            stand_ins = [self._draw(with_evidence, row, salt) for row in rows]
            scenes = scenes._replace(
                evidence=self.load(np.where(without_evidence, stand_ins, rows)).evidence
            )
        return swap.kept_region(scenes, self.margin)

    def _draw(self, pool: np.ndarray, row: int, salt: np.uint64) -> int:
        """Choose by rendezvous hashing: at random, yet mostly the same from a larger pool."""
        return int(pool[((self.lots[pool] ^ self.lots[row] ^ salt) * MIXER).argmin()])
