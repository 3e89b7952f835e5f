"""A scan's findings, as lines of text and as a page or a part of one."""

from typing import NamedTuple

from PIL import Image

from jcnn.data.dataset import Dataset
from jcnn.device import to_pixels
from jcnn.intake.account import Account
from jcnn.report import html
from jcnn.shortcuts.scan import pictures
from jcnn.shortcuts.scan.findings import Crop, Finding, Scan

CROP_SIDE = 160
MOST_NAMES = 50


class Exhibit(NamedTuple):
    """A finding with its crops, each by its image's name, and the first carriers' names."""

    finding: Finding
    crops: dict[str, Image.Image]
    names: list[str]


class Section(NamedTuple):
    """What scan_findings.html shows."""

    scan: Scan
    exhibits: list[Exhibit]


def lines(scan: Scan) -> list[str]:
    text = [scan.headline()]
    for number, finding in enumerate(scan.findings, start=1):
        text.append(f"{number:2}. {'ALARM' if finding.alarm else 'weak '}  {finding.sentence()}")
        text += [f"{'':11}{finding.next_step}"] * finding.alarm
    for title, items in {"Checked": scan.checked, "Not checked": scan.unchecked}.items():
        text += ["", f"{title}:", *(f"  {item}." for item in items)] if items else []
    return text


def section(scan: Scan, dataset: Dataset) -> Section:
    names, dataset = dataset.manifest["image"].to_numpy(), dataset.at(scan.size)
    exhibits = [
        Exhibit(
            finding,
            {names[crop.row]: _cut(dataset, crop) for crop in finding.crops},
            names[finding.carriers[:MOST_NAMES]].tolist(),
        )
        for finding in scan.findings
    ]
    return Section(scan, exhibits)


def render(scan: Scan, dataset: Dataset, account: Account) -> str:
    return html.fill("scan.html", scanned=section(scan, dataset), account=account)


def _cut(dataset: Dataset, crop: Crop) -> Image.Image:
    picture = pictures.read(dataset, crop.row)
    part = pictures.cut(picture, *pictures.in_pixels(crop.box, picture))
    image = Image.fromarray(to_pixels(part[None])[0])
    image.thumbnail((CROP_SIDE, CROP_SIDE))
    return image
