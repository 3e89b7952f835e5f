"""Draw each image's masks at its own size, from all the annotations that belong to it."""

from collections import defaultdict
from itertools import groupby
from math import isclose, prod
from pathlib import Path
from typing import Any

import numpy as np

from jcnn import files
from jcnn.annotations import label_maps, pictures, raster, rle
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import Annotation, Size
from jcnn.data.cache import Memo
from jcnn.data.frames import Header
from jcnn.data.problems import Cause, Problem
from jcnn.data.samples import Sample
from jcnn.data.survey import LabelMap, Survey
from jcnn.errors import DataError

ASPECT_TOLERANCE = 0.02
Runs = dict[str, str]  # By label.


class Misfit(DataError):
    """An annotation was made for an image of another size or geometry."""


def draw(samples: list[Sample], survey: Survey, memo: Memo) -> None:
    """Set each sample's masks. What was drawn before, from the same content, is not drawn again."""
    jobs: dict[str, tuple[Header, LabelMap | Annotation]] = {}
    work = []
    for file, group in groupby(samples, lambda sample: sample.file):
        slices = list(group)
        parts: list[tuple[str, LabelMap | Annotation]] = [
            *((found.file.name, found) for found in survey.maps.get(file.name, [])),
            *((source.name, shapes) for source, shapes in survey.shapes.get(file.name, [])),
        ]
        for name, part in parts:
            key = _key(slices[0].header, part, survey)
            jobs[key] = slices[0].header, part
            work.append((slices, name, key))

    results = memo.map(lambda job: _draw(*job, survey), jobs, "Drawing masks")
    layers: dict[Sample, dict[str, list[str]]] = {}
    for slices, name, key in work:
        result = results[key]
        for cause, detail in result["problems"]:
            survey.problems.append(Problem(Cause[cause], slices[0].file.name, f"{name} {detail}"))
        for sample, runs in zip(slices, result["slices"], strict=False):
            if runs is not None:
                sample.outlined |= result["outlined"] and bool(runs)
                for label in runs:
                    layers.setdefault(sample, defaultdict(list))[label].append(runs[label])
                layers.setdefault(sample, defaultdict(list))
    for sample, by_label in layers.items():
        size = sample.header.size
        sample.masks = {label: rle.unite(runs, size) for label, runs in sorted(by_label.items())}
        sample.mask_share = rle.area(union(sample), size) / prod(size) if by_label else 0.0


def union(sample: Sample) -> str:
    """Return the runs of all of a sample's evidence."""
    size = sample.header.size
    if not sample.masks:
        return rle.encode(np.zeros(size, bool))
    return rle.unite(list(sample.masks.values()), size)


def _key(header: Header, part: LabelMap | Annotation, survey: Survey) -> str:
    if isinstance(part, LabelMap):
        content = [part.file.hash, part.label, part.values]
    else:
        content = [repr(part), [survey.foreground.counts(shape.label) for shape in part.shapes]]
    return f"mask-{files.hash_value([repr(header), content])}"


def _draw(header: Header, part: LabelMap | Annotation, survey: Survey) -> dict[str, Any]:
    """Return one annotation's runs for each slice (None where it says nothing), or its fault."""
    try:
        with parsing():
            if isinstance(part, LabelMap):
                return {"slices": _from_map(header, part), "outlined": True, "problems": []}
            return _from_shapes(header, part, survey)
    except DataError as error:
        misfit = isinstance(error.__cause__, Misfit)
        cause = Cause.MASK_SIZE if misfit else Cause.UNREADABLE_ANNOTATION
        detail = str(error) if misfit else f"cannot be drawn: {error}"
        return {"slices": [], "problems": [(cause.name, detail)], "error": True}


def _from_map(header: Header, found: LabelMap) -> list[Runs | None]:
    values, _ = label_maps.read(Path(found.file.path))
    mask = np.isin(values, found.values)
    if mask.shape != header.size:
        if pictures.turned(mask.shape, header.orientation) != header.size:
            raise Misfit(_sizes("is", mask.shape, header.size))
        mask = pictures.upright_mask(mask, header.orientation)
    return [_encode({found.label: mask})]


def _from_shapes(header: Header, annotation: Annotation, survey: Survey) -> dict[str, Any]:
    size, drawn_on = header.size, annotation.size or header.size
    orientation = 1
    if not _same_aspect(drawn_on, size):
        # A tool that ignores EXIF shows the stored pixels, and records their size.
        orientation = header.orientation
        size = pictures.turned(size, orientation)
        if not _same_aspect(drawn_on, size):
            raise Misfit(_sizes("was drawn on", drawn_on, header.size))
    drawing = raster.draw(annotation, size, survey.foreground.counts)
    problems = []
    if drawn_on != size and not annotation.fractions:
        problems.append((Cause.RESCALED.name, _sizes("was drawn on", drawn_on, size)))
    if drawing.outside:
        problems.append((Cause.SHAPE_OUTSIDE.name, f"has {drawing.outside} outside"))
    runs = _encode({k: pictures.upright_mask(m, orientation) for k, m in drawing.masks.items()})
    # Shapes that were lost do not say that there is nothing to see.
    lost = not runs and (annotation.skipped or drawing.masks)
    return {"slices": [None if lost else runs], "outlined": drawing.outlined, "problems": problems}


def _encode(masks: dict[str, np.ndarray]) -> Runs:
    return {label: rle.encode(mask) for label, mask in masks.items() if mask.any()}


def _same_aspect(first: Size, second: Size) -> bool:
    return isclose(first[0] * second[1], first[1] * second[0], rel_tol=ASPECT_TOLERANCE)


def _sizes(verb: str, own: Size, image: Size) -> str:
    return f"{verb} {own[1]}x{own[0]}, but the image is {image[1]}x{image[0]}"
