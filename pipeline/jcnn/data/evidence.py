"""Where the evidence is in every image of a data set: drawn where known, estimated elsewhere."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save

from jcnn import files
from jcnn.data.images import fit_mask, window
from jcnn.data.mask_store import MaskStore
from jcnn.errors import DataError, listed

BY_ROW = ("by_user", "confidence", "covered")


class Quality(BaseModel):
    """How well estimates match drawn masks that the estimator had not seen."""

    masks: int
    iou: float
    found: float  # The share of those masks that the estimate, with the eraser's margin, covers.


class MaskSummary(BaseModel):
    drawn: int = 0
    sampled: int | None = None  # How many images got a mask, where not all did.
    estimator: str | None = None
    quality: Quality | None = None
    no_evidence: list[str] = []
    undrawn_classes: list[str] = []
    margins: tuple[float, float] = (0.0, 0.0)  # The context that stays with evidence in a swap.
    marked: int = 0  # The training images on which artefacts are marked.
    marks_quality: Quality | None = None
    marks_found: int = 0  # The images in which they were then found.

    def sentences(self) -> list[str]:
        if not self.marked:
            return self._about_masks()
        found = (
            f"Artefacts are marked on {self.marked} images, and were found in {self.marks_found}."
        )
        if quality := self.marks_quality:
            found += (
                f" Of {quality.masks} marks that were left out, {quality.found:.0%} were found."
            )
        return [*(self._about_masks() if self.drawn else []), found]

    def _about_masks(self) -> list[str]:
        if not self.drawn:
            return ["No training image has a mask, so nothing guides the model."]
        others = f"those of a sample of {self.sampled:,} images" if self.sampled else "all others"
        lines = [f"From {self.drawn} drawn masks, {self.estimator} estimated {others}."]
        if quality := self.quality:
            lines.append(
                f"On {quality.masks} drawn masks that it had not seen, its estimates have an IoU "
                f"of {quality.iou:.2f} and find the evidence in {quality.found:.0%}."
            )
        if self.no_evidence:
            lines.append(f"Images of {listed(self.no_evidence)} are taken to hold no evidence.")
        if self.undrawn_classes:
            lines.append(
                f"No mask is drawn for {listed(self.undrawn_classes)}, where estimates rest on "
                "other classes alone and may keep a shortcut. Draw a few."
            )
        return lines


@dataclass
class Evidence:
    """The masks of each row of the manifest.

    Attributes:
        store: (rows, K + 1, H, W). The last plane marks artefacts and shortcut patches.
        by_user: (rows, K), true where the mask is drawn.
        confidence: (rows,), the estimator's in [0, 1], or 1 where nothing was estimated.
        covered: (rows,), false for the images of a large data set that were given no mask.
        probe: The weights of the probe that estimated the masks, if one did.
    """

    store: MaskStore
    by_user: np.ndarray
    confidence: np.ndarray
    covered: np.ndarray
    summary: MaskSummary
    probe: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def empty(cls, rows: int, planes: int, size: tuple[int, int]) -> Self:
        store, by_user = MaskStore(rows, planes + 1, size), np.zeros((rows, planes), bool)
        return cls(store, by_user, np.ones(rows, np.float32), np.ones(rows, bool), MaskSummary())

    @property
    def size(self) -> tuple[int, int]:
        return self.store.size

    @property
    def drawn(self) -> np.ndarray:
        """(rows,), true for the images that have a drawn mask."""
        return self.by_user.sum(1) > 0

    def masks(self, rows: np.ndarray) -> np.ndarray:
        """Return booleans (rows, K + 1, H, W)."""
        return self.store[rows]

    def set_masks(self, rows: np.ndarray, masks: np.ndarray) -> None:
        (planes := self.store[rows])[:, :-1] = masks
        self.store[rows] = planes

    def add_shortcut_patches(self, rows: np.ndarray, marks: np.ndarray) -> None:
        (masks := self.store[rows])[:, -1:] |= marks
        self.store[rows] = masks

    def located(self) -> np.ndarray:
        """Return (rows, K), true where the mask is not empty."""
        return self.store.filled[:, :-1].copy()

    def marked(self) -> np.ndarray:
        """Return (rows,), true for the images with an artefact or a shortcut patch."""
        return self.store.filled[:, -1].copy()

    def digest(self) -> str:
        rest = hashlib.sha256(self.by_user.tobytes() + self.confidence.tobytes())
        return self.store.digest() + rest.hexdigest()

    def without_estimates(self) -> Self:
        wanted = np.column_stack([self.by_user, self.marked()])
        store = MaskStore(len(wanted), wanted.shape[1], self.size)
        for rows in np.flatnonzero(wanted.any(1))[:, None]:
            store[rows] = self.store[rows] & wanted[rows, :, None, None]
        return replace(self, store=store, confidence=np.ones_like(self.confidence))

    def at(self, size: tuple[int, int], own_sizes: np.ndarray) -> Self:
        """Return the masks at another input size, for images of these sizes in their files."""
        if size == self.size:
            return self
        store = MaskStore(len(self.by_user), self.store.filled.shape[1], size)
        for rows in np.flatnonzero(self.store.filled.any(1))[:, None]:
            planes = self.store[rows][0][:, *window(own_sizes[rows[0]], self.size)]
            store[rows] = np.array([[fit_mask(plane, size) for plane in planes]])
        return replace(self, store=store)

    def save(self, folder: Path) -> None:
        with files.atomic(folder) as draft:
            files.write_json(draft / "summary.json", self.summary.model_dump())
            (draft / "probe.safetensors").write_bytes(save(self.probe))
            (draft / "rows.safetensors").write_bytes(save({n: getattr(self, n) for n in BY_ROW}))
            self.store.save(draft)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / "rows.safetensors").exists():
            raise DataError(f"{folder} holds no masks of this version of jcnn. Run `dvc repro`.")
        return cls(
            store=MaskStore.load(folder),
            summary=MaskSummary.model_validate(files.read_json(folder / "summary.json")),
            probe=load_file(folder / "probe.safetensors"),
            **load_file(folder / "rows.safetensors"),
        )
