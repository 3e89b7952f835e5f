"""The page that lists a data set's problems and shows its masks on their images."""

from collections import defaultdict
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from jcnn import files
from jcnn.annotations import rle
from jcnn.data import manifest, packing
from jcnn.data.intake.problems import Problem, by_cause
from jcnn.report import html

THUMBNAILS_A_CAUSE = 12
THUMBNAILS_OF_MASKS = 24
THUMBNAIL_SIDE = 176
MASK_COLOUR = np.array([255, 0, 170])


class Thumbnails:
    """Images as the network gets them, with their masks on top. Also those that are left out."""

    def __init__(self, folder: Path, cache_dir: Path) -> None:
        self._table, facts = manifest.read(folder)
        self._size = facts.size
        self._pixels = packing.image_cache(cache_dir, facts.size)
        self._row_of = {name: row for row, name in enumerate(self._table["image"].to_pylist())}

    def of(self, names: list[str], most: int) -> list[dict[str, str]]:
        rows = (
            self._table.slice(self._row_of[n], 1).to_pylist()[0] for n in names if n in self._row_of
        )
        return [
            {"name": row["image"], "source": self._draw(row["key"], row["masks"] or [])}
            for row in islice((row for row in rows if row["key"] in self._pixels), most)
        ]

    def drawn(self) -> list[str]:
        """Return the images that have a mask, taking turns among the classes."""
        by_class = defaultdict(list)
        columns = (self._table[name].to_pylist() for name in ("image", "labels", "mask_share"))
        for name, labels, share in zip(*columns, strict=True):
            if share:
                by_class[str(labels)].append(name)
        return list(filter(None, chain.from_iterable(zip_longest(*by_class.values()))))

    def _draw(self, key: str, planes: list[str]) -> str:
        pixels = self._pixels[key].copy()
        if drawn := list(filter(None, planes)):
            mask = rle.decode(rle.unite(drawn, self._size), self._size)
            pixels[mask] = 0.55 * pixels[mask] + 0.45 * MASK_COLOUR
        picture = Image.fromarray(pixels)
        picture.thumbnail((2 * THUMBNAIL_SIDE, 2 * THUMBNAIL_SIDE))
        return html.data_uri(picture)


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
        sections=sections,
        stops=any(problem.cause.stops for problem in problems),
        masks=thumbnails.of(drawn, THUMBNAILS_OF_MASKS),
        mask_count=len(drawn),
        side=THUMBNAIL_SIDE,
    )
    files.write_text(out, page)
