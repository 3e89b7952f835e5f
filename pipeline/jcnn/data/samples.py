"""One record for each image or slice, which the steps of `convert` fill in."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from jcnn import files
from jcnn.data import frames
from jcnn.data.cache import Memo
from jcnn.data.frames import Header
from jcnn.data.problems import Cause, Problem
from jcnn.data.roles import File
from jcnn.errors import DataError


@dataclass(slots=True, eq=False)
class Sample:
    """An image, or one slice of a volume.

    Attributes:
        masks: Runs at the image's own size, by label; None if nothing was drawn.
        labels: None if unknown. Only in multi-label data can it be empty.
        patient: The labels file's or the header's id. It is never written out.
        copies: A number shared by the samples that are copies of each other.
    """

    file: File
    header: Header
    index: int | None = None
    masks: dict[str, str] | None = None
    outlined: bool = False
    mask_share: float | None = None
    labels: tuple[str, ...] | None = None
    group: str | None = None
    patient: str | None = None
    given_split: str | None = None
    copies: int | None = None
    unit: int = -1
    split: str | None = None
    left_out: Cause | None = field(default=None)

    @property
    def name(self) -> str:
        return frames.slice_name(self.file.name, self.index)

    @property
    def key(self) -> str:
        return slice_key(self.file.hash, self.index)


def slice_key(file_hash: str, index: int | None) -> str:
    return file_hash if index is None else files.hash_value([file_hash, index])


def read(images: list[File], memo: Memo, problems: list[Problem]) -> list[Sample]:
    """Return the samples of every file whose header can be read."""
    headers = memo.map(_header, {f"header-{file.hash}": file for file in images}, "Finding images")
    samples = []
    for file in images:
        if error := (found := headers[f"header-{file.hash}"]).get("error"):
            problems.append(Problem(Cause.UNREADABLE_IMAGE, file.name, error))
            continue
        header = Header(**found)
        indices = [None] if header.slices is None else range(header.slices)
        samples += [Sample(file, header, index, patient=header.patient) for index in indices]
    return samples


def kept(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.left_out is None]


def _header(file: File) -> dict[str, Any]:
    try:
        return asdict(frames.read_header(Path(file.path)))
    except DataError as error:
        return {"error": str(error)}
