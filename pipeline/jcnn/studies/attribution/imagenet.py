"""An ImageNet ResNet on pets. The claim: A-ACE peaks ten times higher on the object."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import nn
from torchvision.transforms import Normalize

from jcnn.device import choose_device, to_unit_range
from jcnn.errors import DataError, JcnnError
from jcnn.explain.causal import causal_effects
from jcnn.explain.methods import attribute
from jcnn.explain.regions import partition
from jcnn.progress import track
from jcnn.report.heatmaps import overlay
from jcnn.studies.attribution import figures

NETWORK, QUICK_NETWORK = "resnet50.a1_in1k", "resnet18.a1_in1k"
IMAGES, QUICK_IMAGES, SHOWN = 40, 4, 6
SIDE, CELLS, LEVELS = 160, "grid:36", 4
ON_OBJECT, FEWEST_CELLS = 0.75, 4
PET, BORDER = 1, 3  # In a trimap.
CLAIM = 10
TITLES = ("Image and trimap", "A-ACE", "CNN Fixations")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One image's maps, with the pixels of the cells that lie on the pet and wholly off it."""

    picture: Image.Image
    pet: np.ndarray
    on_object: np.ndarray
    off_object: np.ndarray
    maps: dict[str, np.ndarray]


def run(source: Path, out: Path, *, seed: int, quick: bool) -> figures.Row:
    """Return how A-ACE and CNN Fixations divide between object and background, over many images.

    Each image is a two-class task: the network's top class against all others.

    Args:
        source: Oxford-IIIT Pet, with `images/` and `annotations/trimaps/`.
    """
    subjects = _choose(source, QUICK_IMAGES if quick else IMAGES, seed)
    model = _network(QUICK_NETWORK if quick else NETWORK)
    findings = [_examine(model, *one) for one in track(subjects, "Explaining", len(subjects))]
    row: figures.Row = {"images": len(findings)}
    row |= figures.mean("object_area", [one.pet.mean() for one in findings])
    for method in ("a_ace", "fixations"):
        maps = [(one.maps[method], one) for one in findings]
        on = [heat[one.on_object].max() for heat, one in maps]
        off = [heat[one.off_object].max() for heat, one in maps]
        if method == "a_ace":  # Fixations are often exactly zero off the object.
            row |= figures.ratio("a_ace_peak_ratio", on, off)
        for name, factor in (("higher", 1), ("ten_times", CLAIM)):
            row |= figures.share(f"{method}_{name}", np.greater(on, factor * np.array(off)))
        shares = [heat[one.pet].sum() / heat.sum() for heat, one in maps]
        row |= figures.mean(f"{method}_share_on_object", shares)
    figures.save(_draw(findings[:SHOWN]), out / "maps.png")
    return row


def _choose(source: Path, count: int, seed: int) -> list[tuple[Image.Image, np.ndarray]]:
    """Draw images that have enough cells of both kinds, by their trimaps alone."""
    trimaps, subjects = sorted(source.glob("annotations/trimaps/[!.]*.png")), []
    for index in np.random.default_rng(seed).permutation(len(trimaps)):
        if not (path := source / "images" / f"{trimaps[index].stem}.jpg").is_file():
            continue
        with Image.open(trimaps[index]) as trimap, Image.open(path) as photo:
            values = np.asarray(trimap.resize((SIDE, SIDE), Image.Resampling.NEAREST))
            pet = np.isin(values, (PET, BORDER))
            if all(len(np.unique(_grid()[kind])) >= FEWEST_CELLS for kind in _cell_kinds(pet)):
                subjects.append((photo.convert("RGB").resize((SIDE, SIDE)), pet))
        if len(subjects) == count:
            break
    if not subjects:
        raise DataError(
            f"{source} holds no pet with a trimap. It needs images/NAME.jpg and "
            "annotations/trimaps/NAME.png, as Oxford-IIIT Pet has them."
        )
    return subjects


def _grid() -> np.ndarray:
    return partition(torch.empty(3, SIDE, SIDE), CELLS)


def _cell_kinds(pet: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells = _grid()
    cover = (np.bincount(cells.ravel(), pet.ravel()) / np.bincount(cells.ravel()))[cells]
    return cover >= ON_OBJECT, cover == 0


def _network(name: str) -> nn.Module:
    import timm

    try:
        network = timm.create_model(name, pretrained=True)
    except Exception as error:  # The hub's client, its transport and timm each have their own.
        raise JcnnError(f"{name} could not be fetched from huggingface.co: {error}") from error
    facts = timm.data.resolve_model_data_config(network)
    model = nn.Sequential(Normalize(facts["mean"], facts["std"]), network)
    choose_device().place(model)
    return model


def _examine(model: nn.Module, picture: Image.Image, pet: np.ndarray) -> Finding:
    image = to_unit_range(choose_device().upload(np.array(picture)[None]))[0]
    on_object, off_object = _cell_kinds(pet)
    maps = {
        "a_ace": causal_effects(model, image, _grid(), levels=LEVELS).heat(),
        "fixations": attribute(model, image, "fixations"),
    }
    return Finding(picture=picture, pet=pet, on_object=on_object, off_object=off_object, maps=maps)


def _draw(findings: list[Finding]) -> Figure:
    figure = Figure(figsize=(1.9 * len(findings), 5.7), dpi=130, layout="constrained")
    for column, one in zip(
        figure.subplots(3, len(findings), squeeze=False).T, findings, strict=True
    ):
        pictures = [one.picture, *(overlay(one.picture, heat) for heat in one.maps.values())]
        for axes, picture in zip(column, pictures, strict=True):
            axes.imshow(picture)
            axes.contour(one.pet, [0.5], colors="cyan", linewidths=0.7)
            axes.set(xticks=[], yticks=[])
    for axes, title in zip(figure.axes[:: len(findings)], TITLES, strict=True):
        axes.set_ylabel(title)
    return figure
