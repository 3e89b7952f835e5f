"""The data set's folder: a table with a row an image, and the facts that hold for all of them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from jcnn import files
from jcnn.annotations import rle
from jcnn.annotations.names import plain
from jcnn.annotations.shapes import UNNAMED, Size
from jcnn.data import images
from jcnn.data.cache import Memo
from jcnn.data.intake.problems import Cause, Problem
from jcnn.data.intake.samples import Sample
from jcnn.errors import DataError

FORMAT_VERSION = 1
TABLE, FACTS = "manifest.parquet", "dataset.json"
SCHEMA = pa.schema(
    {
        "image": pa.string(),
        "file": pa.string(),
        "file_hash": pa.string(),
        "key": pa.string(),
        "height": pa.int32(),
        "width": pa.int32(),
        "labels": pa.list_(pa.string()),
        "split": pa.string(),
        "group": pa.string(),
        "unit": pa.int64(),
        "annotation": pa.string(),
        "mask_share": pa.float64(),  # Of the image; null if nothing was drawn.
        "masks": pa.list_(pa.string()),  # Runs on the canvas, one a plane; "" for an empty plane.
        "left_out": pa.string(),
    }
)


@dataclass(frozen=True)
class Facts:
    """What holds for the whole data set.

    Attributes:
        images: The folder, as the settings name it, from which the cache can be refilled.
        withheld_groups: How many groups were not written out because they seem to be ids.
    """

    images: str
    size: Size
    classes: list[str]
    multilabel: bool
    no_evidence: list[str]
    withheld_groups: int
    problems: list[Problem]


def write(out: Path, samples: list[Sample], facts: Facts, memo: Memo) -> None:
    drawn = {plain(label) for sample in samples for label in sample.masks or ()}
    by_class = not drawn.isdisjoint(map(plain, facts.classes))
    planes = {sample: _planes(sample, facts, by_class) for sample in samples if sample.masks}
    keys = {
        sample: f"fitted-{files.hash_value([own, sample.header.size, facts.size])}"
        for sample, own in planes.items()
    }

    def fit(sample: Sample) -> list[str]:
        size = sample.header.size
        return [
            runs and rle.encode(images.fit_mask(rle.decode(runs, size), facts.size))
            for runs in planes[sample]
        ]

    fitted = memo.map(fit, {key: sample for sample, key in keys.items()}, "Fitting masks")
    rows = [_row(s, facts, fitted[keys[s]] if s in keys else None) for s in samples]
    values = {field.name: getattr(facts, field.name) for field in fields(facts)}
    values["problems"] = [[p.cause.name, p.subject, p.detail] for p in facts.problems]
    with files.atomic(out) as draft:
        files.write_json(draft / FACTS, {"format_version": FORMAT_VERSION, **values})
        parquet.write_table(pa.Table.from_pylist(rows, SCHEMA), draft / TABLE)


def read(folder: Path) -> tuple[pa.Table, Facts]:
    """Return every row, also those of images that are left out, and the facts."""
    values = files.read_json(folder / FACTS) if (folder / FACTS).exists() else {}
    if values.pop("format_version", None) != FORMAT_VERSION:
        raise DataError(f"{folder} holds no data set of this version of jcnn. Run `dvc repro`.")
    values["size"] = tuple(values["size"])
    values["problems"] = [Problem(Cause[cause], *rest) for cause, *rest in values["problems"]]
    return parquet.ParquetFile(folder / TABLE).read(), Facts(**values)


def _planes(sample: Sample, facts: Facts, by_class: bool) -> list[str]:
    """Return one mask, or one a class.

    Args:
        by_class: Whether the annotations are labelled with the classes' names. If so, a class
            takes the evidence that has its name, and only else what has no name.
    """
    masks, size = sample.masks or {}, sample.header.size

    def evidence(name: str) -> list[str]:
        own = [runs for label, runs in masks.items() if plain(label) == plain(name)]
        unnamed = [masks[UNNAMED]] if UNNAMED in masks else []
        if not facts.multilabel:
            return own + unnamed if own else list(masks.values())
        return (own or unnamed) if by_class else list(masks.values())

    labels = sample.labels or ()
    if not facts.multilabel:
        return [rle.unite(evidence("".join(labels)), size)]
    planes = (evidence(name) if name in labels else [] for name in facts.classes)
    return [rle.unite(runs, size) if runs else "" for runs in planes]


def _annotation(sample: Sample, facts: Facts) -> str:
    if sample.masks:
        return "pixels" if sample.outlined else "box"
    has_no_evidence = sample.labels is not None and set(sample.labels) <= set(facts.no_evidence)
    return "empty" if sample.masks is not None and has_no_evidence else "none"


def _row(sample: Sample, facts: Facts, masks: list[str] | None) -> dict[str, Any]:
    return {
        "image": sample.name,
        "file": sample.file.name,
        "file_hash": sample.file.hash,
        "key": sample.key,
        "height": sample.header.height,
        "width": sample.header.width,
        "labels": sample.labels,
        "split": sample.split,
        "group": sample.group,
        "unit": sample.unit,
        "annotation": _annotation(sample, facts),
        "mask_share": sample.mask_share,
        "masks": masks,
        "left_out": sample.left_out and sample.left_out.name,
    }
