"""3D Slicer's .seg.nrrd: named segments, in as many layers as their overlaps need."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from jcnn.annotations import limits, volumes

_DEFAULT_NAME = re.compile(r"Segment_\d+")


@dataclass(frozen=True)
class Segment:
    name: str
    layer: int
    value: int


def read_segments(path: Path) -> dict[int, Segment]:
    """Return a file's segments by number, or nothing if it is a plain label map.

    A segment's number is its value, or its place from 1 where values repeat across layers.
    """
    if path.suffix.lower() != ".nrrd":
        return {}
    import nrrd

    limits.check_bytes(path, limits.FILE_BYTES)
    with path.open("rb") as file:  # pynrrd would drop the letters of a name that are not ASCII.
        header = nrrd.read_header(line.decode(errors="replace") for line in file)
    indices = takewhile(lambda index: f"Segment{index}_Name" in header, count())
    segments = [_segment(header, index) for index in indices]
    by_value = {segment.value: segment for segment in segments}
    return by_value if len(by_value) == len(segments) else dict(enumerate(segments, start=1))


def read_masks(path: Path, numbers: list[int], unnamed: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each name among the segments that have these numbers, with its voxels.

    Args:
        unnamed: The name for the segments that still have the one that Slicer gave them.
    """
    layers, _ = volumes.read_layers(path)
    by_name: dict[str, list[Segment]] = defaultdict(list)
    for number, segment in read_segments(path).items():
        if number in numbers:
            by_name[unnamed if _DEFAULT_NAME.fullmatch(segment.name) else segment.name] += [segment]
    for name, segments in by_name.items():
        yield name, reduce(np.logical_or, (layers[one.layer] == one.value for one in segments))


def _segment(header: dict[str, Any], index: int) -> Segment:
    # Older files give neither layer nor value, as each segment had a layer of its own.
    layer, value = (index, 1) if header["dimension"] == 4 else (0, index + 1)
    return Segment(
        header[f"Segment{index}_Name"].strip(),
        int(header.get(f"Segment{index}_Layer", layer)),
        int(header.get(f"Segment{index}_LabelValue", value)),
    )
