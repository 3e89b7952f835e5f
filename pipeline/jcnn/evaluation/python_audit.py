"""`jcnn.audit`: the audit of any model, on a folder or on tensors that a caller brings."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor, nn

from jcnn import config
from jcnn.adapters.load import ModelLike, as_module, open_model
from jcnn.adapters.model import AnyModel, logits_of
from jcnn.data.swap import Scenes
from jcnn.device import to_pixels
from jcnn.errors import DataError
from jcnn.evaluation.checks import NOT_SCANNED
from jcnn.evaluation.model_audit import on_folders
from jcnn.models.classifier import Classifier, keeping_modes
from jcnn.shortcuts.audit import Audit, Material, run_audit
from jcnn.shortcuts.scan.sources import converted


def audit(
    model: ModelLike,
    images: Tensor | str | Path,
    masks: Tensor | str | Path | None = None,
    labels: Tensor | str | Path | None = None,
    units: ArrayLike | None = None,
    *,
    no_evidence: Sequence[int | str] = (),
    scan: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Find out whether any classifier leans on the background, or on what the scan finds.

    Example:
        >>> result = jcnn.audit("model.onnx", "photos")
        >>> result = jcnn.audit(model, images, masks, labels)
        >>> result.uses_shortcut, result.reason, result.gap

    Args:
        model: A module or function from images to logits, or what `jcnn.open_model` takes or
            returns. It runs in eval mode, and is left as it was found.
        images: A folder, as for `jcnn audit`, whose images the model gets as RGB in [0, 1]. Or
            floats (n, 3, H, W), prepared as the model expects and on its device. Use held-out
            images of the kind that it learned from.
        masks: For a folder, annotations. Else (n, H, W), true on the evidence. Those that are empty
            or missing are estimated.
        labels: For a folder, a labels file. Else class indices (n,), or 0/1 (n, classes) for a
            multi-label model.
        units: Each image's patient or other unit, whose images then count once in the intervals.
        no_evidence: The classes that have nothing to mark, such as "healthy". For tensors, indices.
        scan: Also test the scan's findings where tensors come with all their masks. In every other
            case they are tested anyway.
        settings: By dotted key, as for `--set`.
    """
    overrides = {"data.no_evidence": list(no_evidence) or "auto", **(settings or {})}
    if isinstance(images, str | Path):
        if isinstance(masks, Tensor) or isinstance(labels, Tensor) or units is not None:
            raise DataError("With a folder, masks and labels are paths, and units are a column.")
        return _on_folder(open_model(model), images, masks, labels, overrides)

    images, evidence, labels = _checked(images, masks, labels)
    module, multilabel = as_module(model), labels.ndim == 2

    def answer(batch: Tensor) -> Tensor:
        logits = logits_of(module(batch))
        if isinstance(module, Classifier | AnyModel):
            return module.decide(module.probabilities(logits))
        if multilabel:
            return logits > 0
        logits = torch.cat([-logits, logits], 1) if logits.shape[1] == 1 else logits
        return nn.functional.one_hot(logits.argmax(1), logits.shape[1]).bool()

    with keeping_modes(module) as parts, torch.no_grad():
        for part in parts:
            part.training = False
        classes = [f"class {index}" for index in range(answer(images[:1]).shape[1])]
        targets = _targets(labels, no_evidence, len(classes))
        without_evidence = ~np.delete(targets, np.array(no_evidence, int), axis=1).any(1)
        if scan or not (evidence.any((1, 2, 3)).cpu().numpy() | without_evidence).all():
            overrides["data.no_evidence"] = [classes[int(index)] for index in no_evidence]
            return _through_files(answer, images, evidence, targets, classes, units, overrides)
        material = Material(
            load=lambda rows: Scenes(
                images[rows], evidence[rows], torch.zeros_like(evidence[rows])
            ),
            size=(images.shape[2], images.shape[3]),
            classes=classes,
            targets=targets,
            units=np.arange(len(images)) if units is None else np.asarray(units),
            lots=np.random.default_rng(0).integers(2**63, size=len(images), dtype=np.uint64),
            multilabel=multilabel,
            subjects=np.arange(len(images)),
            sources=np.arange(len(images)),
            without_evidence=np.asarray(without_evidence),
        )
        (result,) = run_audit([lambda batch, _: answer(batch)], material)
    return replace(result, untested=(NOT_SCANNED,))


def _checked(images: Any, masks: Any, labels: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return the images, the masks as booleans (n, 1, H, W), and the labels."""
    if labels is None or isinstance(labels, str | Path) or isinstance(masks, str | Path):
        raise DataError("With images as a tensor, audit needs labels, and any masks, as tensors.")
    images, labels = torch.as_tensor(images), torch.as_tensor(labels)
    shape = len(images), *images.shape[-2:]
    masks = torch.zeros(shape) if masks is None else torch.as_tensor(masks)
    masks = masks[:, 0] if masks.ndim == 4 else masks
    if images.ndim != 4 or masks.shape != shape or len(labels) != len(images):
        raise DataError(
            "audit needs images (n, 3, H, W), masks (n, H, W) and n labels, but got "
            f"{tuple(images.shape)}, {tuple(masks.shape)} and {tuple(labels.shape)}."
        )
    return images, masks[:, None].to(images.device) > 0.5, labels.cpu()


def _targets(labels: Tensor, no_evidence: Sequence[int | str], classes: int) -> np.ndarray:
    indices = labels.unique().tolist() if labels.ndim == 1 else [labels.shape[1] - 1]
    if wrong := [index for index in (*indices, *no_evidence) if index not in range(classes)]:
        raise DataError(
            f"The model's classes are 0 to {classes - 1}, but labels or no_evidence has {wrong[0]}."
        )
    targets = labels if labels.ndim == 2 else nn.functional.one_hot(labels.long(), classes)
    return targets.bool().numpy()


def _through_files(
    answer: Callable[[Tensor], Tensor],
    images: Tensor,
    evidence: Tensor,
    targets: np.ndarray,
    classes: list[str],
    units: ArrayLike | None,
    overrides: dict[str, Any],
) -> Audit:
    """Write the tensors as a folder, which the estimators and the scan read like any other."""
    low, high = images.amin((0, 2, 3), keepdim=True), images.amax((0, 2, 3), keepdim=True)
    if low.min() >= 0 and high.max() <= 1:
        low, high = torch.zeros_like(low), torch.ones_like(high)
    span = (high - low).clamp(min=1e-6)

    def logits(pictures: Tensor) -> Tensor:
        return answer(pictures[:, : images.shape[1]].to(images) * span + low) * 2.0 - 1

    names = [f"{row}.png" for row in range(len(images))]
    table = pd.DataFrame(
        {"image": names, "label": [";".join(np.array(classes)[t]) for t in targets]}
    )
    if units is not None:
        table["unit"] = pd.factorize(np.asarray(units))[0]
    with tempfile.TemporaryDirectory() as scratch:
        pictures, masks, labels = (
            Path(scratch, name) for name in ("images", "masks", "labels.csv")
        )
        pictures.mkdir()
        table.to_csv(labels, index=False)
        for name, image, mask in zip(names, images.split(1), evidence[:, 0].cpu(), strict=True):
            pixels = to_pixels(((image - low) / span).expand(-1, 3, -1, -1))
            Image.fromarray(pixels[0]).save(pictures / name)
            if mask.any():
                masks.mkdir(exist_ok=True)
                Image.fromarray(mask.numpy()).save(masks / name)
        size = images.shape[2], images.shape[3]
        model = open_model(logits, classes=classes, size=size, output="logits")
        return _on_folder(model, pictures, masks if masks.exists() else None, labels, overrides)


def _on_folder(
    model: AnyModel,
    images: str | Path,
    masks: str | Path | None,
    labels: str | Path | None,
    overrides: dict[str, Any],
) -> Audit:
    data = {
        "data.images": str(images),
        "data.annotations": masks and str(masks),
        "data.labels": labels and str(labels),
        "model.pretrained": True,
    }
    settings = config.load(overrides=data | overrides)
    with keeping_modes(model), converted(settings) as (dataset, _):
        return on_folders(model, settings, dataset)
