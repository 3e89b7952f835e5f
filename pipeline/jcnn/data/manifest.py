"""The data set's folder: a table with a row an image, and the facts that hold for all of them."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from jcnn import files
from jcnn.errors import DataError

FORMAT_VERSION = 2
TABLE, FACTS = "manifest.parquet", "dataset.json"
ROWS_AT_ONCE = 10_000  # As Python objects, rows take ten times the memory.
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
        "masks": pa.list_(pa.string()),  # Runs at the image's size, one a plane; "" if empty.
        "artefacts": pa.string(),  # Runs likewise; null if none is marked.
        "left_out": pa.string(),
    }
)


@dataclass(frozen=True)
class Facts:
    """What holds for the whole data set.

    Attributes:
        images: The folder, as the settings name it, from which the cache is filled.
        withheld_groups: How many groups were not written out because they seem to be ids.
    """

    images: str
    classes: list[str]
    multilabel: bool
    no_evidence: list[str]
    withheld_groups: int


def read(folder: Path) -> tuple[pa.Table, Facts]:
    """Return every row, also those of images that are left out, and the facts."""
    values = files.read_json(folder / FACTS) if (folder / FACTS).exists() else {}
    if values.pop("format_version", None) != FORMAT_VERSION:
        raise DataError(f"{folder} holds no data set of this version of jcnn. Run `dvc repro`.")
    return parquet.ParquetFile(folder / TABLE).read(), Facts(**values)
