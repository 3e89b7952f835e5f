"""Draw each image's masks at its own size, from all the annotations that belong to it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from math import isclose, prod
from pathlib import Path
from typing import Any

import numpy as np

from jcnn import files
from jcnn.annotations import label_maps, pictures, raster, rle, slicer, volumes
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import Affine, Annotation, Size
from jcnn.annotations.volumes import Misfit
from jcnn.data.cache import Memo
from jcnn.errors import DataError
from jcnn.intake import exif_frames, series
from jcnn.intake.frames import Header
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample
from jcnn.intake.survey import LabelMap, Survey

ASPECT_TOLERANCE = 0.02
Runs = dict[str, str]  # By label.


@dataclass(slots=True)
class Job:
    """One annotation, and the samples of each image file that it covers.

    Attributes:
        drawn_on: The size that the shapes were drawn on, where it is not the one recorded.
    """

    name: str
    annotation: LabelMap | Annotation
    images: list[list[Sample]]
    drawn_on: Size | None = None


def draw(samples: list[Sample], survey: Survey, memo: Memo) -> None:
    """Set each sample's masks. What was drawn before, from the same content, is not drawn again."""
    keyed = [(_key(job, survey), job) for job in _jobs(samples, survey)]
    results = dict(memo.map(lambda job: _draw(job, survey), dict(keyed), "Drawing masks"))
    layers: dict[Sample, list[Runs]] = defaultdict(list)
    for key, job in keyed:
        image = job.images[0][0].file.name
        if isinstance(result := results[key], DataError):
            cause = Cause.MASK_SIZE if isinstance(result, Misfit) else Cause.UNREADABLE_ANNOTATION
            survey.problems.append(Problem(cause, image, f"{job.name}: {result}"))
            survey.damaged.add(image)
            continue
        for name, detail in result["problems"]:
            survey.problems.append(Problem(Cause[name], image, f"{job.name}: {detail}"))
        covered = (sample for slices in job.images for sample in slices)
        for sample, runs in zip(covered, result["slices"], strict=True):
            if runs is not None:
                layers[sample].append(runs)
                sample.outlined |= result["outlined"] and bool(runs)
    for sample, own in layers.items():
        size, labels = sample.header.size, sorted({label for runs in own for label in runs})
        sample.masks = {k: rle.unite([runs[k] for runs in own if k in runs], size) for k in labels}
        sample.mask_share = share(sample)


def mark_without_objects(samples: list[Sample], survey: Survey) -> None:
    """Give an empty mask to each image that YOLO labels pass over."""
    for sample in samples:
        if sample.file.name in survey.without_objects and sample.masks is None:
            sample.masks, sample.mask_share = {}, 0.0


def union(sample: Sample) -> str:
    """Return the runs of all of a sample's evidence."""
    size = sample.header.size
    if not sample.masks:
        return rle.encode(np.zeros(size, bool))
    return rle.unite(list(sample.masks.values()), size)


def share(sample: Sample) -> float:
    """Return how much of a sample its evidence covers."""
    size = sample.header.size
    return rle.area(union(sample), size) / prod(size) if sample.masks else 0.0


def _jobs(samples: list[Sample], survey: Survey) -> list[Job]:
    of_shapes: list[tuple[str, Annotation, list[Sample]]] = []
    of_maps: dict[LabelMap, Job] = {}  # One label volume can cover a series of DICOM files.
    for name, group in groupby(samples, lambda sample: sample.file.name):
        slices = list(group)
        of_shapes += [(file.name, one, slices) for file, one in survey.shapes.get(name, [])]
        for found in survey.maps.get(name, []):
            of_maps.setdefault(found, Job(found.file.name, found, [])).images.append(slices)
    sizes = exif_frames.corrected_sizes(
        [(file, one, own[0].header) for file, one, own in of_shapes]
    )
    jobs = [
        Job(file, one, [slices], size)
        for (file, one, slices), size in zip(of_shapes, sizes, strict=True)
    ]
    return [*jobs, *of_maps.values()]


def _key(job: Job, survey: Survey) -> str:
    part = job.annotation
    content: list[object]
    if isinstance(part, LabelMap):
        content = [part.file.hash, part.label, part.values]
    else:
        counting = [survey.foreground.counts(shape.label) for shape in part.shapes]
        content = [repr(part), job.drawn_on, counting]
    return f"mask-{files.hash_value([[repr(one[0].header) for one in job.images], content])}"


def _draw(job: Job, survey: Survey) -> dict[str, Any]:
    """Return the runs for each sample (None where nothing is said), and what is amiss."""
    headers = [slices[0].header for slices in job.images]
    with parsing():
        if isinstance(job.annotation, LabelMap):
            return {"slices": _from_map(job.annotation, headers), "outlined": True, "problems": []}
        annotation = replace(job.annotation, size=job.drawn_on or job.annotation.size)
        result = _from_shapes(annotation, headers[0], survey)
    if doubt := _doubt_about_size(job.annotation, job.drawn_on, headers[0]):
        result["problems"].append((Cause.RESCALED.name, doubt))
    return result


def _doubt_about_size(annotation: Annotation, drawn_on: Size | None, header: Header) -> str | None:
    """Say how the shapes were placed, if the size that their file records did not settle it."""
    if not annotation.shapes:
        return None
    size = drawn_on or annotation.size
    if size and header.orientation >= 5 and _drawing_surface(size, header)[1] != 1:
        return f"its shapes seem drawn on the stored {_spell(size)}, and are turned with the photo"
    if drawn_on:
        return f"its shapes seem drawn on the upright {_spell(drawn_on)}, not the size it records"
    if annotation.zero_size:
        return f"it records a size of 0x0, so the image's {_spell(header.size)} is assumed"
    return None


def _from_map(found: LabelMap, headers: list[Header]) -> list[Runs]:
    path, affine = Path(found.file.path), found.summary.affine
    if affine and not all(header.affine or header.planes for header in headers):
        volumes.check_fits_a_picture(path)
    slices: list[Runs] = [{} for header in headers for _ in range(header.slices or 1)]
    has_evidence = False
    for label, mask in _labelled_masks(found):
        has_evidence |= bool(mask.any())
        placed = (plane for header in headers for plane in _align(mask, affine, header))
        for runs, plane in zip(slices, placed, strict=True):
            runs |= _encode({label: plane})
    if has_evidence and not any(slices):
        raise Misfit("its evidence lies on none of the image's slices")
    return slices


def _labelled_masks(found: LabelMap) -> Iterable[tuple[str, np.ndarray]]:
    path, chosen = Path(found.file.path), found.values
    if found.summary.names:
        return slicer.read_masks(path, chosen, unnamed=found.label)
    values = label_maps.read(path)
    return [(found.label, values == chosen[0] if len(chosen) == 1 else np.isin(values, chosen))]


def _align(mask: np.ndarray, affine: Affine | None, header: Header) -> np.ndarray:
    shape = (header.slices or 1, *header.size)
    if affine and header.affine:
        return volumes.place(mask, np.array(affine), shape, np.array(header.affine))
    if affine and header.planes:
        return np.array([_on_plane(mask, affine, header.size, plane) for plane in header.planes])
    is_stored = mask.shape == (1, *pictures.turned(header.size, header.orientation))
    if is_stored and shape[0] == 1 and (affine or mask.shape != shape):  # ITK ignores EXIF.
        return pictures.upright_mask(mask[0], header.orientation)[None]
    if mask.shape == shape:
        return mask
    raise Misfit(f"it is {_spell(mask.shape)}, but the image is {_spell(shape)}")


def _on_plane(mask: np.ndarray, affine: Affine, size: Size, plane: Affine) -> np.ndarray:
    return volumes.place(mask, np.array(affine), (1, *size), np.array(plane))[0]


def _from_shapes(annotation: Annotation, header: Header, survey: Survey) -> dict[str, Any]:
    frame = annotation.slice
    plane = frame.affine if frame and header.planes else None
    index = frame.index if frame and header.slices else 0
    if plane and index not in (there := series.frames_at(plane, header)) and there:
        index = there[0]
    drawn_on = annotation.size or header.size
    size, orientation = (drawn_on, 1) if plane else _drawing_surface(drawn_on, header)
    if header.slices and annotation.shapes and not frame:
        raise Misfit(f"it is flat, but the image has {header.slices} slices")
    drawing = raster.draw(annotation, size, survey.foreground.counts)
    masks = {
        label: _on_plane(mask[None], plane, header.size, header.planes[index])
        if plane and header.planes
        else pictures.upright_mask(mask, orientation)
        for label, mask in drawing.masks.items()
    }
    runs = _encode(masks)
    if plane and masks and not runs:
        raise Misfit("a frame does not lie on the slice that it names")

    problems = []
    if drawn_on != size and not annotation.fractions:
        problems.append((Cause.RESCALED.name, f"from {_spell(drawn_on)} to {_spell(size)}"))
    if drawing.outside:
        problems.append((Cause.SHAPE_OUTSIDE.name, f"{drawing.outside} of its shapes"))
    # Shapes that were lost, or a bare tag, do not say that there is nothing to see.
    says_nothing = not runs and (annotation.skipped or masks or annotation.tags)
    slices: list[Runs | None] = [None if says_nothing else {}] * (header.slices or 1)
    slices[index] = None if says_nothing else runs
    return {"slices": slices, "outlined": drawing.outlined, "problems": problems}


def _drawing_surface(drawn_on: Size, header: Header) -> tuple[Size, int]:
    """Return the size to draw at, and the turn that the drawing then needs."""
    for orientation in (1, header.orientation):  # A tool that ignores EXIF shows stored pixels.
        height, width = pictures.turned(header.size, orientation)
        if isclose(drawn_on[0] * width, drawn_on[1] * height, rel_tol=ASPECT_TOLERANCE):
            return (height, width), orientation
    raise Misfit(f"it was drawn on {_spell(drawn_on)}, but the image is {_spell(header.size)}")


def _encode(masks: dict[str, np.ndarray]) -> Runs:
    return {label: rle.encode(mask) for label, mask in masks.items() if mask.any()}


def _spell(shape: tuple[int, ...]) -> str:
    """Return width x height, and x slices if there are several."""
    return "x".join(map(str, shape[::-1] if shape[0] > 1 or len(shape) == 2 else shape[:0:-1]))
