"""What a scan found, as it is stored and as it is published."""

from pathlib import Path
from typing import Any, Literal, Self

from jcnn import files
from jcnn.data.dataset import Dataset
from jcnn.intervals import Estimate, rounded
from jcnn.plan import Record, Size
from jcnn.shortcuts.scan import qualities
from jcnn.shortcuts.scan.interventions import AnyIntervention
from jcnn.shortcuts.scan.pictures import WHOLE, Box

FileKind = Literal["size", "shape", "format", "camera", "scanner", "group", "column"]
Kind = Literal["mark", "frame", "scenery", qualities.Kind, FileKind]
MARKS = ("mark", "frame")

_AUDIT = "`jcnn audit MODEL --images DIR` tells whether a model relies on it."
_SOURCE = "Add images of the other classes from the same source."
NOT_IN_PIXELS = "It lies in the files and not in the pixels, so no intervention can test it."
NEXT_STEPS: dict[Kind, str] = {
    "mark": f"Export the images without it, or outline it in `jcnn annotate --artefacts`. {_AUDIT}",
    "frame": f"Crop it off, or outline it in `jcnn annotate --artefacts`. {_AUDIT}",
    "scenery": f"Outline about ten objects in `jcnn annotate`. {_AUDIT}",
    "group": f"{_SOURCE} Until then, judge a model by its worst group.",
    "column": "If it only restates the class, ignore it. If it names a site or a device, make it "
    f"the group with `--set data.columns.group=NAME`. {NOT_IN_PIXELS}",
}
FOR_QUALITIES = (
    "Unless the object itself causes it, the classes were photographed or processed differently. "
    f"{_SOURCE} {_AUDIT}"
)
FOR_FILES = (
    "The classes seem to come from different sources, whose traces a model may see. "
    f"{_SOURCE} {NOT_IN_PIXELS}"
)


class Crop(Record):
    row: int
    box: Box = WHOLE


class Finding(Record):
    """Something that goes with a class. Its figures are of images that did not suggest it.

    Attributes:
        label: The class.
        description: What it is, as a phrase that can begin a sentence.
        alarm: Whether it is strong enough for a model to learn it in place of the object.
        in_class, in_others: The shares of that class's images, and of the others, that carry it.
        gap: Their difference. The intervals of all of a scan's findings hold at once, at 95%.
        odds_ratio: Of carrying it, in the class against the others.
        side_effects: The kinds of weaker findings that it accounts for.
        carriers: The data set's rows that carry it, of any class, among `examined` rows.
        intervention: None for a finding that lies in the files alone.
    """

    kind: Kind
    label: str
    description: str
    alarm: bool
    in_class: float
    in_others: float
    gap: Estimate
    odds_ratio: float
    side_effects: list[Kind]
    carriers: list[int]
    examined: int
    crops: list[Crop]
    intervention: AnyIntervention | None

    @property
    def next_step(self) -> str:
        return NEXT_STEPS.get(self.kind, FOR_QUALITIES if self.intervention else FOR_FILES)

    def sentence(self) -> str:
        return (
            f"{self.description} goes with {self.label}: {self.in_class:.0%} of its images, "
            f"against {self.in_others:.0%} of the others."
        )

    def figures(self, dataset: Dataset) -> dict[str, Any]:
        names = dataset.manifest["image"].to_numpy()[self.carriers]
        return {
            "kind": self.kind,
            "label": self.label,
            "alarm": self.alarm,
            "description": self.description,
            "share_in_class": rounded(self.in_class),
            "share_in_others": rounded(self.in_others),
            "gap": rounded(self.gap),
            "gap_low": rounded(self.gap.low),
            "gap_high": rounded(self.gap.high),
            "odds_ratio": rounded(self.odds_ratio),
            "side_effects": self.side_effects,
            "examined": self.examined,
            "next_step": self.next_step,
            "images": [str(dataset.folder / name) for name in names],
        }


class Scan(Record):
    """The result of a scan. Its rows are those of the data set that was scanned.

    Attributes:
        findings: Alarms first, and then by odds ratio.
        checked: What was looked for.
        unchecked: What could not be, and why.
        searched, tested: How many images suggested the candidates, and how many tested them.
        candidates: How many were tested.
        size: The input size at which the pixels were read.
    """

    findings: list[Finding]
    checked: list[str]
    unchecked: list[str]
    searched: int
    tested: int
    candidates: int
    size: Size

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.alarm]

    def headline(self) -> str:
        if count := len(self.alarms):
            return f"The data holds {count} possible shortcut{'s' * (count > 1)}."
        if not self.checked:
            return "There are too few images to look for a shortcut."
        return "No strong shortcut was found among what was checked."

    def figures(self, dataset: Dataset) -> dict[str, Any]:
        """Return what `--json` holds."""
        findings = [finding.figures(dataset) for finding in self.findings]
        return {"findings": findings, **self.model_dump(exclude={"findings", "size"})}

    def save(self, path: Path) -> None:
        files.write_text(path, self.model_dump_json() + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
