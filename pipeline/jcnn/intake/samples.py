"""One record for each image or slice, which the steps of `convert` fill in."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from jcnn.data.packing import slice_key
from jcnn.intake import frames
from jcnn.intake.frames import Header
from jcnn.intake.problems import Cause
from jcnn.intake.roles import File
from jcnn.intake.survey import Survey


@dataclass(slots=True, eq=False)
class Sample:
    """An image, or one slice of a volume.

    Attributes:
        masks: Runs at the image's own size, by label; None if nothing was drawn.
        artefacts: The runs of what is marked as a shortcut, if anything is.
        labels: None if unknown. Only in multi-label data can it be empty.
        ids: The patient, lesion or other item that it shows, under what names it, such as a
            column. They are never written out.
        copies: A number shared by the samples that are copies of each other; None if blank.
        near_copies: The same for copies and other shots of one item.
    """

    file: File
    header: Header
    index: int | None = None
    masks: dict[str, str] | None = None
    artefacts: str | None = None
    outlined: bool = False
    mask_share: float | None = None
    labels: tuple[str, ...] | None = None
    group: str | None = None
    ids: dict[str, str] = field(default_factory=dict)
    given_split: str | None = None
    copies: int | None = None
    near_copies: int | None = None
    unit: int = -1
    split: str | None = None
    left_out: Cause | None = None

    @property
    def name(self) -> str:
        return frames.slice_name(self.file.name, self.index)

    @property
    def key(self) -> str:
        return slice_key(self.file.hash, self.index)

    @property
    def scan(self) -> str | None:
        """What the slices of one volume or series share; None for a picture."""
        return self.header.series or (None if self.index is None else self.file.hash)


def from_survey(survey: Survey) -> list[Sample]:
    samples = []
    for file in survey.images:
        header = survey.headers[file.name]
        indices: Iterable[int | None] = [None] if header.slices is None else range(header.slices)
        samples += [Sample(file, header, index) for index in indices]
    return samples


def number_sets(ties: Iterable[Iterable[object]]) -> list[int]:
    """Number rows from 0, so that those linked by shared values other than None are alike."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[object, int] = {}
    later, earlier, row = [], [], -1
    for row, values in enumerate(ties):
        for value in values:
            if value is not None and (other := first.setdefault(value, row)) != row:
                later.append(row)
                earlier.append(other)
    links = coo_array(([True] * len(later), (later, earlier)), (row + 1, row + 1))
    return list(connected_components(links, directed=False)[1].tolist())


def sets_of(samples: list[Sample], value: Callable[[Sample], object]) -> list[list[Sample]]:
    """Return the sets of two or more samples that share a value other than None."""
    sets = defaultdict(list)
    for sample in samples:
        sets[value(sample)].append(sample)
    return [members for key, members in sets.items() if key is not None and len(members) > 1]


def kept(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.left_out is None]
