"""Explain image files, and write each one's map as an array and as a picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from jcnn import files
from jcnn.adapters.model import AnyModel
from jcnn.annotations import label_maps
from jcnn.annotations.reading import parsing, stem
from jcnn.annotations.shapes import Size
from jcnn.data.images import decode, window
from jcnn.device import choose_device, to_pixels, to_unit_range
from jcnn.errors import DataError, SettingsError
from jcnn.explain import CAUSAL_METHODS, GRADIENT_FREE
from jcnn.explain.causal import Levels, intervene
from jcnn.explain.methods import check_method, heat_map
from jcnn.explain.question import asking, class_index
from jcnn.explain.regions import NAMED, Regions
from jcnn.intake.frames import read_header, slice_name
from jcnn.intake.photos import images_at
from jcnn.report.heatmaps import overlay, plot_curves

SIGNATURE = "jcnn explain"  # In each PNG, so that no picture of the user's is ever replaced.
MOST_SAMPLES = 32


@dataclass(frozen=True, kw_only=True)
class Explainer:
    """Writes `<name>.npy` and `<name>.png` to `out`, both at the image's own size.

    Attributes:
        regions: A name that `partition` knows, or the path of a mask.
        greys: Set regions to this many greys, whether or not the image has colour.
        curves: Also write `<name>.curves.png`.
        points: (x, y) in the image, whose regions' curves are drawn instead of the strongest.
    """

    model: AnyModel
    method: str
    out: Path
    target: str | None = None
    versus: str | None = None
    regions: str = "superpixels"
    estimator: str = "auto"
    greys: int | None = None
    curves: bool = False
    points: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        check_method(self.method)
        for name in filter(None, (self.target, self.versus)):
            class_index(name, self.model.classes)
        if self.curves or self.points:
            self._need_interventions("Curves")
        if not NAMED.fullmatch(self.regions) and not Path(self.regions).is_file():
            raise SettingsError(
                f"--regions {self.regions} is no mask file. Otherwise use superpixels, grid or "
                "pixels, with a count as in grid:100."
            )
        self.model.place(choose_device())

    def each(self, paths: Sequence[Path]) -> Iterator[str]:
        """Explain the images in turn, with a line on each. Faulty files are named at the end."""
        faults = []
        for path, name in _output_names(_files_among(paths)).items():
            try:
                yield from self._explain_file(path, name)
            except DataError as fault:
                faults.append(str(fault))
        if faults:
            raise DataError("\n".join(faults))

    def over_data(self, paths: Sequence[Path]) -> str:
        """Write one map, `data`, of the effects over a sample of the images, at the input size."""
        self._need_interventions("Maps over the data")
        if self.target is None:
            raise SettingsError("A map over the data explains one class. Name it with --class.")
        self._refuse_to_replace("data")
        rng, preprocessing = np.random.default_rng(0), self.model.preprocessing
        found, pixels = _files_among(paths), []
        chosen = [found[index] for index in rng.permutation(len(found))[:MOST_SAMPLES]]
        with _reading(chosen[0]):
            size = preprocessing.reading_size(read_header(chosen[0]).size)
        for path in chosen:
            with _reading(path):
                slices = list(decode(path, size, self.model.grey_scale).values())
            pixels.append(slices[rng.integers(len(slices))])
        samples = self._upload(np.stack(pixels))
        mean = to_pixels(samples.mean(0, keepdim=True))[0]
        return f"Over {len(samples)} images: {self._write('data', samples, mean)}"

    def _explain_file(self, path: Path, name: str) -> Iterator[str]:
        with _reading(path):
            own = read_header(path).size
            size = self.model.preprocessing.reading_size(own)
            fitted, originals = (decode(path, s, self.model.grey_scale) for s in (size, own))
        for index, pixels in fitted.items():
            numbered = name if index is None else f"{name}_{index:03}"
            self._refuse_to_replace(numbered)
            image = self._upload(pixels[window(own, size)][None].copy())
            outcome = self._write(numbered, image, originals[index])
            yield f"{slice_name(str(path), index)}: {outcome}"

    def _write(self, name: str, samples: Tensor, original: np.ndarray) -> str:
        classes, own = self.model.classes, original.shape[:2]
        inner = samples.shape[2], samples.shape[3]
        regions, spots = self._regions(own, inner), self._spots(own, inner)
        with asking(self.model, samples, self.target, self.versus) as question:
            with torch.no_grad():
                probability = float(question.log_odds(samples).sigmoid().mean())
            mixed = self.method in GRADIENT_FREE and self.estimator in ("auto", "monte-carlo")
            with choose_device().autocast() if mixed else nullcontext():
                if self.method in CAUSAL_METHODS:
                    levels: Levels = self.greys or "auto"
                    effects = intervene(question, samples, regions, self.estimator, levels)
                    heat = effects.heat(self.method)
                else:
                    heat = heat_map(question, samples[0], self.method, regions)
        heat = _resized(heat.astype(np.float32), own, Image.Resampling.BILINEAR)
        with files.atomic(picture := self.out / f"{name}.png") as draft:
            (signed := PngInfo()).add_text("Software", SIGNATURE)
            overlay(Image.fromarray(original), heat).save(draft, pnginfo=signed)
        with files.atomic(self.out / f"{name}.npy") as draft:
            np.save(draft, heat)
        if self.curves or spots:
            chosen = list(dict.fromkeys(int(effects.regions[spot]) for spot in spots)) or None
            with files.atomic(self.out / f"{name}.curves.png") as draft:
                figure = plot_curves(effects, samples.mean(0), chosen)
                figure.savefig(draft, metadata={"Software": SIGNATURE})
        against = f" against {self.versus}" if self.versus else ""
        empty = "" if heat.any() else " (empty: this method finds no evidence for that class)"
        return f"{classes[question.target]}{against}, {probability:.1%} → {picture}{empty}"

    def _regions(self, own: Size, inner: Size) -> Regions:
        if NAMED.fullmatch(self.regions):
            return self.regions
        with _reading(Path(self.regions)):
            labels = label_maps.read(Path(self.regions))[0]
        if labels.shape != own:
            raise DataError(
                f"{self.regions} is {labels.shape[1]}x{labels.shape[0]}, but the image is "
                f"{own[1]}x{own[0]}. Export the mask at the image's size."
            )
        return _resized(labels.astype(np.int32), inner, Image.Resampling.NEAREST)

    def _spots(self, own: Size, inner: Size) -> list[tuple[int, int]]:
        for x, y in self.points:
            if x >= own[1] or y >= own[0]:
                raise DataError(f"--at {x},{y} lies outside an image of {own[1]}x{own[0]} pixels.")
        return [(y * inner[0] // own[0], x * inner[1] // own[1]) for x, y in self.points]

    def _upload(self, pixels: np.ndarray) -> Tensor:
        return to_unit_range(choose_device().upload(pixels))

    def _need_interventions(self, what: str) -> None:
        if self.method not in CAUSAL_METHODS:
            raise SettingsError(f"{what} come from ace or a-ace, not from {self.method}.")

    def _refuse_to_replace(self, name: str) -> None:
        picture, array, curves = (
            self.out / f"{name}.{end}" for end in ("png", "npy", "curves.png")
        )
        for target, witness in ((picture, picture), (array, picture), (curves, curves)):
            if target.exists() and not _is_signed(witness):
                raise DataError(
                    f"{target} exists, and jcnn explain did not write it. "
                    "Choose another folder for --out."
                )


def _files_among(paths: Sequence[Path]) -> list[Path]:
    found = list(dict.fromkeys(file for path in paths for file in images_at(path)))
    if not found:
        raise DataError("No images were found. Check the paths.")
    return found


def _output_names(paths: list[Path]) -> dict[Path, str]:
    """Name outputs by the images' stems, and number those that would share one."""
    stems = {path: stem(path.name) for path in paths}
    uses, taken, names = Counter(map(str.casefold, stems.values())), set[str](), {}
    for path, name in stems.items():
        number = 1
        while name.casefold() in taken or (number > 1 and name.casefold() in uses):
            number += 1
            name = f"{stems[path]}-{number}"
        taken.add(name.casefold())
        names[path] = name
    return names


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with parsing():
            yield
    except DataError as error:
        raise DataError(f"{path} cannot be read: {error}.") from None


def _is_signed(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == SIGNATURE
    except OSError:
        return False


def _resized(plane: np.ndarray, size: Size, method: Image.Resampling) -> np.ndarray:
    return np.array(Image.fromarray(plane).resize(size[::-1], method))
