"""Find the DICOM slices that a label volume or a DICOM-SEG frame belongs to."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from jcnn.annotations import volumes
from jcnn.annotations.label_maps import Summary
from jcnn.annotations.names import folded
from jcnn.annotations.reading import stem
from jcnn.annotations.shapes import Affine, Slice
from jcnn.intake.frames import Header
from jcnn.intake.roles import File

SAME_PLACE_MM = 0.1


def frames_at(plane: Affine, header: Header) -> list[int]:
    """Return the frames of a DICOM file that lie in a plane."""
    normal, origin = np.array(plane)[:3, [0, 3]].T
    distances = (np.array(header.planes)[:, :3, 3] - origin) @ normal
    return np.flatnonzero(np.abs(distances) < SAME_PLACE_MM).tolist()


class SeriesIndex:
    """DICOM files by their ids and their places in the patient."""

    def __init__(self, headers: Mapping[str, Header]) -> None:
        self._headers = headers
        self._by_instance: dict[str | None, list[str]] = defaultdict(list)
        self._by_space: dict[str | None, list[str]] = defaultdict(list)
        self._by_series: dict[str | None, list[str]] = defaultdict(list)
        for name, header in headers.items():
            if header.instance:
                self._by_instance[header.instance].append(name)
                self._by_series[header.series].append(name)
                if header.planes and header.space:
                    self._by_space[header.space].append(name)

    def source_of(self, frame: Slice) -> list[str]:
        """Return the slice that a SEG frame names, or else those that lie where it does."""
        if frame.instance in self._by_instance or frame.affine is None:
            return self._by_instance.get(frame.instance, [])[:1]
        nearby = self._by_space.get(frame.space, [])
        return [name for name in nearby if frames_at(frame.affine, self._headers[name])]

    def beside(self, names: set[str]) -> list[str]:
        """Return the other slices of the series that these belong to."""
        series = {self._headers[name].series for name in names}
        return sorted({name for one in series for name in self._by_series[one]} - names)

    def under(self, mask: File, summary: Summary) -> list[list[str]]:
        """Return the series that a label volume fits best, by its folders' names and geometry."""
        *folders, file = map(folded, mask.name.split("/"))
        words = [*folders, stem(file)]

        def shared(names: list[str]) -> int:
            own = map(folded, names[0].split("/")[:-1])
            return sum(any(f"{word}_".startswith(f"{part}_") for word in words) for part in own)

        most = max(map(shared, self._by_series.values()), default=0)
        named = [names for names in self._by_series.values() if shared(names) == most]
        if len(named) == 1:  # If it does not fit, drawing it will say why.
            return named
        return [names for names in named if self._holds(summary, names)]

    def _holds(self, summary: Summary, names: list[str]) -> bool:
        headers = (self._headers[name] for name in names)
        for header, plane in ((one, plane) for one in headers for plane in one.planes or []):
            try:
                own, target = np.array(summary.affine), np.array(plane)
                turn, start = volumes.locate(tuple(summary.shape), own, (1, *header.size), target)
            except volumes.Misfit:
                return False
            if start[0] <= 0 < start[0] + np.abs(turn[:, 0]) @ summary.shape:
                return True
        return False
