"""The page that says how a data set was understood, lists its problems and shows its masks."""

from collections import Counter, defaultdict
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jcnn import files
from jcnn.annotations import rle
from jcnn.data import images, manifest, packing
from jcnn.intake.output import read_account
from jcnn.intake.problems import Problem, by_cause
from jcnn.intake.splits import SPLITS
from jcnn.report import html

THUMBNAILS_A_CAUSE = 12
THUMBNAILS_OF_MASKS = 24
THUMBNAIL_SIDE = 176
SIZE = (2 * THUMBNAIL_SIDE, 2 * THUMBNAIL_SIDE)
MASK_COLOUR = np.array([255, 0, 170])


class Thumbnails:
    """Images with their masks on top. Also those that are left out."""

    def __init__(self, folder: Path, cache_dir: Path) -> None:
        self._table, facts = manifest.read(folder)
        self._images, self._pixels = Path(facts.images), packing.image_cache(cache_dir, SIZE)
        self._row_of = {name: row for row, name in enumerate(self._table["image"].to_pylist())}

    def of(self, names: list[str], most: int) -> list[dict[str, str]]:
        known = islice((self._row_of[name] for name in names if name in self._row_of), most)
        rows = [self._table.slice(row, 1).to_pylist()[0] for row in known]
        missing = (row for row in rows if row["key"] not in self._pixels)
        packing.pack(
            {r["file_hash"]: self._images / r["file"] for r in missing}, SIZE, self._pixels
        )
        return [
            {"name": row["image"], "source": self._draw(row)}
            for row in rows
            if row["key"] in self._pixels
        ]

    def drawn(self) -> list[str]:
        """Return the images that have a mask, taking turns among the classes."""
        by_class = defaultdict(list)
        columns = (self._table[name].to_pylist() for name in ("image", "labels", "mask_share"))
        for name, labels, share in zip(*columns, strict=True):
            if share:
                by_class[str(labels)].append(name)
        return list(filter(None, chain.from_iterable(zip_longest(*by_class.values()))))

    def _draw(self, row: dict[str, Any]) -> str:
        pixels, own = self._pixels[row["key"]].copy(), (row["height"], row["width"])
        if drawn := list(filter(None, row["masks"] or [])):
            mask = images.fit_mask(rle.decode(rle.unite(drawn, own), own), SIZE)
            pixels[mask] = 0.55 * pixels[mask] + 0.45 * MASK_COLOUR
        return html.data_uri(Image.fromarray(pixels[images.window(own, SIZE)]))


def write_page(problems: list[Problem], folder: Path, cache_dir: Path, out: Path) -> None:
    """Write one self-contained HTML file for the data set in `folder`."""
    thumbnails = Thumbnails(folder, cache_dir)
    sections = [
        {
            "cause": cause,
            "cases": cases,
            "thumbnails": thumbnails.of([case.subject for case in cases], THUMBNAILS_A_CAUSE),
        }
        for cause, cases in by_cause(problems).items()
    ]
    drawn = thumbnails.drawn()
    page = html.fill(
        "problems.html",
        account=read_account(folder),
        splits=SPLITS,
        counts=_counts(folder),
        sections=sections,
        stops=any(problem.cause.stops for problem in problems),
        masks=thumbnails.of(drawn, THUMBNAILS_OF_MASKS),
        mask_count=len(drawn),
        side=THUMBNAIL_SIDE,
    )
    files.write_text(out, page)


def write_stop(error: Exception, out: Path) -> None:
    """Write the page for data that could not be read far enough to be described."""
    # A file name that is not Unicode must not keep the page from being written.
    message = str(error).encode(errors="backslashreplace").decode()
    files.write_text(out, html.fill("problems.html", error=message, side=THUMBNAIL_SIDE))


def _counts(folder: Path) -> dict[str, list[int]]:
    """Return each class's images in each split."""
    table, facts = manifest.read(folder)
    rows = table.filter(table["left_out"].is_null()).select(["labels", "split"]).to_pylist()
    counts = Counter((label, row["split"]) for row in rows for label in row["labels"])
    return {name: [counts[name, split] for split in SPLITS] for name in facts.classes}
