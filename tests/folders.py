"""Helpers that lay out a user's folders and take them through the intake."""

import json
import re
import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jcnn import config
from jcnn.data.dataset import Dataset
from jcnn.intake.convert import convert, preflight
from jcnn.intake.export import write_masks
from jcnn.intake.output import read_account, read_problems
from jcnn.intake.questions import Question


def save(path, content, **options):
    """Write an array or picture as an image, text and bytes as they are, and the rest as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def photo(name, size=(32, 32)):
    """Return a smooth random picture that differs from name to name."""
    rng = np.random.default_rng(zlib.crc32(str(name).encode()))
    coarse = Image.fromarray(rng.integers(0, 256, (6, 6, 3), dtype=np.uint8))
    return np.asarray(coarse.resize(size[::-1], Image.Resampling.BICUBIC))


def block(size, left, top, right, bottom):
    mask = np.zeros(size, bool)
    mask[top:bottom, left:right] = True
    return mask


def turned_exif(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def exported(annotations, images, out, foreground="auto"):
    """Return the masks that `jcnn masks` writes, by name without the suffix, and its warnings."""
    count, warnings = write_masks([annotations], images, out, foreground)
    masks = {
        path.relative_to(out).as_posix()[:-4]: np.asarray(Image.open(path))
        for path in sorted(out.rglob("*.png"))
    }
    assert count == len(masks)
    assert all(np.isin(mask, (0, 255)).all() for mask in masks.values())
    return {name: mask > 0 for name, mask in masks.items()}, warnings


def agree_to_an_edge_pixel(first, second):
    from scipy.ndimage import maximum_filter

    covered = (~a | maximum_filter(b, 3) for a, b in ((first, second), (second, first)))
    return first.shape == second.shape and all(part.all() for part in covered)


class Project:
    """A folder with images/, and perhaps masks/ and labels.csv, which are used if they exist."""

    def __init__(self, root: Path):
        self.root = root
        self.images, self.masks, self.labels = root / "images", root / "masks", root / "labels.csv"
        self.out, self.cache, self.record = root / "dataset", root / "cache", root / "splits.csv"
        self.drawn = root / "data/drawn"

    def add(self, *names, size=(32, 32)):
        for name in names:
            save(self.images / name, photo(name, size))
        return self

    def add_classes(self, **counts):
        return self.add(*(f"{c}/{c}{i}.png" for c, count in counts.items() for i in range(count)))

    def settings(self, **data):
        data = {
            "images": self.images,
            "annotations": [self.masks] if self.masks.exists() else [],
            "labels": self.labels if self.labels.exists() else None,
        } | data
        return config.load(None, {f"data.{key}": value for key, value in data.items()})

    def convert(self, size=(32, 32), **data):
        convert(self.settings(**data), self.out, self.cache, self.record, self.drawn)
        return Dataset(self.out, self.cache, size)

    def column(self, name, **data):
        """Convert, and return a column of the manifest by image."""
        rows = self.convert(**data).manifest
        values = map(list, rows[name]) if name == "labels" else rows[name]
        return dict(zip(rows["image"], values, strict=True))

    def write_labels(self, header, rows, path=None):
        """Write a labels file, and an image for each row's first cell."""
        rows = [list(map(str, row)) for row in rows]
        self.add(*(f"{row[0]}.png" for row in rows))
        save(path or self.labels, "\n".join([header, *map(",".join, rows)]))

    def readings(self, **data):
        """Return the settings that a question offers, as arguments for `convert`, by their text."""
        with pytest.raises(Question) as asked:
            preflight(self.settings(**data))
        offered = [shlex.split(one)[0] for one in re.findall(r"--set (.*)", str(asked.value))]
        changes = zip(offered, map(config.parse_change, offered), strict=True)
        return {text: {key.removeprefix("data."): value} for text, (key, value) in changes}

    def understood(self, topic):
        return " ".join(read_account(self.out)[topic])

    def problems(self, cause):
        return [str(p) for p in read_problems(self.out) if p.cause is cause]
