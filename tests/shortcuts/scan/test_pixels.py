import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from jcnn.device import to_unit_range
from jcnn.shortcuts.scan import search
from jcnn.shortcuts.scan.findings import Scan
from jcnn.shortcuts.scan.qualities import QUALITIES, Reading
from tests import scanning, toy


def noise(image, rng):
    return scanning.shifted(image, rng.normal(0, 10, (image.height, image.width, 1)))


def blur(image, rng):
    return scanning.shifted(image.filter(ImageFilter.GaussianBlur(1.5)), 0)


def jpeg(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=20)
    return Image.open(file)


def cast(image, rng):
    return Image.fromarray((np.array(image) * (0.5, 1, 1.3)).clip(0, 255).astype(np.uint8))


def intervene(result, tmp_path, size):
    """Return the images before, after and in the control: of a removal, and of an addition."""
    result.scan.save(tmp_path / "scan.json")
    change, dataset = (
        Scan.load(tmp_path / "scan.json").findings[0].intervention,
        result.dataset.at(size),
    )
    for method, rows in ((change.remove, change.removable), (change.add, change.addable)):
        images = to_unit_range(torch.from_numpy(dataset.images(rows[:12])))
        yield images, *method(images, np.array(rows[:12]), dataset)


@pytest.mark.parametrize(
    ("plant", "kind", "sizes"),
    [
        (scanning.tag, "mark", (64, 64)),
        (scanning.letters, "mark", (56, 72)),
        (scanning.frame, "frame", (56, 72)),
    ],
)
def test_a_mark_on_half_of_a_class_is_found_and_can_be_moved(tmp_path, plant, kind, sizes):
    carriers = scanning.write(tmp_path, plant, sizes=sizes)
    result = scanning.run(tmp_path)
    (finding,) = result.scan.alarms
    assert (finding.kind, finding.label) == (kind, "a")
    assert scanning.f1(scanning.names(result, finding), carriers) >= 0.95
    assert finding.gap.low < 0.5 < finding.gap.high

    def ink(images):
        red, green, _ = images.unbind(1)
        return ((green if kind == "frame" else red - green) > 0.8).sum((1, 2)).float().mean()

    removal, addition = (list(map(ink, views)) for views in intervene(result, tmp_path, (96, 128)))
    usual, none = removal[0], addition[0]
    assert removal[1] < none + 0.1 * usual < 0.9 * usual < removal[2]
    assert addition[2] < none + 0.1 * usual < 0.6 * usual < addition[1]


@pytest.mark.parametrize(
    ("plant", "kind", "quality"),
    [
        (noise, "noise", "noise"),
        (blur, "sharpness", "sharpness"),
        (jpeg, "compression", "blockiness"),
        (cast, "colour", "warmth"),
    ],
)
def test_a_quality_is_found_and_shifted_to_the_other_level(tmp_path, plant, kind, quality):
    carriers = scanning.write(tmp_path, plant, count=40, share=1)
    result = scanning.run(tmp_path, data__size=64)
    finding = next(one for one in result.scan.alarms if one.kind == kind)
    found = scanning.names(result, finding)
    assert scanning.f1(found, carriers) > 0.9 if finding.label == "a" else not found & carriers

    def level(images):
        return np.median([QUALITIES[quality].measure(Reading(image, 1)) for image in images])

    result.scan = result.scan.model_copy(update={"findings": [finding]})
    removal, addition = (list(map(level, views)) for views in intervene(result, tmp_path, (64, 64)))
    assert (addition[1] - addition[0]) / (removal[0] - addition[0]) == pytest.approx(1, abs=0.35)
    assert (removal[1] - removal[0]) / (addition[0] - removal[0]) > 0.25  # Blur cannot be undone.
    assert removal[2] == removal[0]


def test_a_mark_that_all_classes_share_is_no_finding(tmp_path):
    scanning.write(tmp_path, classes="abc", count=30)
    rng = np.random.default_rng(1)
    for path in sorted((tmp_path / "images").rglob("*.png"))[::2]:
        scanning.letters(Image.open(path), rng).save(path)
    scan = scanning.run(tmp_path).scan
    assert not scan.findings
    assert scan.headline().startswith("No strong shortcut")
    assert any(line.startswith("Scenery") for line in scan.unchecked)


def test_carriers_are_listed_beyond_the_images_that_were_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MOST_IN_HALF", 40)
    carriers = scanning.write(tmp_path, scanning.tag)
    result = scanning.run(tmp_path)
    assert (result.scan.searched, result.scan.tested) == (40, 40)
    assert scanning.names(result, result.scan.findings[0]) == carriers


def test_scenery_is_found_beside_the_object_and_can_be_swapped(frozen, tmp_path):
    toy.write(tmp_path, count=50, radius=6)
    result = scanning.run(tmp_path, **frozen.changes)
    found = {one.label: one for one in result.scan.alarms if one.kind == "scenery"}
    assert set(found) == {"cross", "disc"}

    def redness(images):
        return float((images[:, 0] - images[:, 2]).mean())

    result.scan = result.scan.model_copy(update={"findings": [found["disc"]]})
    for sign, views in zip((1, -1), intervene(result, tmp_path, (32, 32)), strict=True):
        before, changed, control = (sign * redness(images) for images in views)
        assert changed < 0 < min(before, control)
        white = views[0].amin(1) > 0.95
        assert (views[1].amin(1) > 0.95)[white].float().mean() > 0.8
