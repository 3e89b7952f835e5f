"""Annotations in any format, written out as plain masks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from PIL import Image

from jcnn import files
from jcnn.annotations import rle
from jcnn.annotations.reading import stem
from jcnn.data.cache import Memo
from jcnn.errors import DataError
from jcnn.intake import inventory, masks, samples
from jcnn.intake.problems import describe
from jcnn.intake.samples import Sample
from jcnn.intake.survey import Survey


def write_masks(
    annotations: Sequence[Path], images: Path, out: Path, foreground: Literal["auto"] | list[str]
) -> tuple[int, list[str]]:
    """Write a 0/255 PNG for each annotated image, at its own size and in its own subfolder.

    Returns:
        How many masks were written, and a line for each warning.
    """
    memo = Memo(None)
    taken = inventory.take_paths(images, annotations, None, None)
    found = Survey(taken, foreground, memo)
    everything = samples.from_survey(found)
    masks.draw(everything, found, memo)
    masks.mark_without_objects(everything, found)
    drawn = {s: out / _mask_name(s) for s in everything if s.masks is not None}
    if not drawn or any(problem.cause.stops for problem in found.problems):
        raise DataError(f"No masks were written.\n{describe(found.problems)}".strip())

    inputs = {
        (source.folder / name).resolve()
        for source in (taken.images, *taken.annotations)
        for name in source.hashes
    }
    uses = Counter(drawn.values())
    for target in drawn.values():
        if target.resolve() in inputs:
            raise DataError(f"{target} is one of the input files. Choose another folder for --out.")
        if uses[target] > 1:
            both = " and ".join(other.name for other in drawn if drawn[other] == target)
            raise DataError(f"{both} would share the mask {target}. Rename one of them.")
    for sample, target in drawn.items():
        mask = rle.decode(masks.union(sample), sample.header.size)
        with files.atomic(target) as draft:
            Image.fromarray(mask).convert("L").save(draft)
    return len(drawn), [f"{p.cause.text}: {p}" for p in dict.fromkeys(found.problems)]


def _mask_name(sample: Sample) -> Path:
    suffix = "" if sample.index is None else f"_{sample.index:03}"
    return Path(sample.file.name).with_name(f"{stem(sample.file.name)}{suffix}.png")
