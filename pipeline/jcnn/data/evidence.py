"""Where the evidence is in every image of a data set: drawn where known, estimated elsewhere."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save

from jcnn import files
from jcnn.errors import listed


class Quality(BaseModel):
    """How well estimates match drawn masks that the estimator had not seen."""

    masks: int
    iou: float
    found: float  # The share of those masks that the estimate, with the eraser's margin, covers.


class Summary(BaseModel):
    drawn: int = 0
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
        lines = [f"From {self.drawn} drawn masks, {self.estimator} estimated all others."]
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
    """One mask stack a row of the manifest, eight pixels to the byte.

    Attributes:
        bits: (rows, K + 1, H, W / 8). The last channel marks artefacts and shortcut patches.
        by_user: (rows, K), true where the mask is drawn.
        confidence: (rows,), the estimator's in [0, 1], or 1 where nothing was estimated.
        probe: The weights of the probe that estimated the masks, if one did.
    """

    bits: np.ndarray
    width: int
    by_user: np.ndarray
    confidence: np.ndarray
    summary: Summary
    probe: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def empty(cls, rows: int, channels: int, size: tuple[int, int]) -> Self:
        bits = np.zeros((rows, channels + 1, size[0], -(-size[1] // 8)), np.uint8)
        by_user = np.zeros((rows, channels), bool)
        return cls(bits, size[1], by_user, np.ones(rows, np.float32), Summary())

    @property
    def size(self) -> tuple[int, int]:
        return self.bits.shape[2], self.width

    @property
    def drawn(self) -> np.ndarray:
        """(rows,), true for the images that have a drawn mask."""
        return self.by_user.sum(1) > 0

    def masks(self, rows: np.ndarray) -> np.ndarray:
        """Return booleans (rows, K + 1, H, W)."""
        return np.unpackbits(self.bits[rows], axis=-1, count=self.width).view(bool)

    def set_masks(self, rows: np.ndarray, masks: np.ndarray) -> None:
        self.bits[rows, :-1] = np.packbits(masks, axis=-1)

    def add_shortcut_patches(self, rows: np.ndarray, marks: np.ndarray) -> None:
        self.bits[rows, -1:] |= np.packbits(marks, axis=-1)

    def located(self) -> np.ndarray:
        """Return (rows, K), true where the mask is not empty."""
        return self.bits[:, :-1].max((2, 3)) > 0

    def marked(self) -> np.ndarray:
        """Return (rows,), true for the images with an artefact or a shortcut patch."""
        return self.bits[:, -1].max((1, 2)) > 0

    def digest(self) -> str:
        rest = files.hash_value([self.by_user.tolist(), self.confidence.tolist()])
        return hashlib.sha256(self.bits.data).hexdigest() + rest

    def without_estimates(self) -> Self:
        bits = self.bits.copy()
        bits[:, :-1][~self.by_user] = 0
        return replace(self, bits=bits, confidence=np.ones_like(self.confidence))

    def save(self, folder: Path) -> None:
        with files.atomic(folder) as draft:
            files.write_json(draft / "summary.json", self.summary.model_dump())
            (draft / "probe.safetensors").write_bytes(save(self.probe))
            np.savez_compressed(
                draft / "masks.npz",
                bits=self.bits,
                width=self.width,
                by_user=self.by_user,
                confidence=self.confidence,
            )

    @classmethod
    def load(cls, folder: Path) -> Self:
        summary = Summary.model_validate(files.read_json(folder / "summary.json"))
        probe = load_file(folder / "probe.safetensors")
        with np.load(folder / "masks.npz") as arrays:
            bits, width = arrays["bits"], int(arrays["width"])
            return cls(bits, width, arrays["by_user"], arrays["confidence"], summary, probe)
