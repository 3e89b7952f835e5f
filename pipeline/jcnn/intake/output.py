"""Write what the intake found: the manifest, what it understood, and the problems that it met."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from jcnn import files
from jcnn.annotations import rle
from jcnn.annotations.names import plain
from jcnn.annotations.shapes import UNNAMED
from jcnn.data import manifest
from jcnn.data.manifest import Facts
from jcnn.intake.account import Account
from jcnn.intake.problems import Cause, Problem
from jcnn.intake.samples import Sample

PROBLEMS, ACCOUNT = "problems.json", "understood.json"


def write(
    out: Path, samples: list[Sample], facts: Facts, account: Account, problems: list[Problem]
) -> None:
    drawn = {plain(label) for sample in samples for label in sample.masks or ()}
    by_class = not drawn.isdisjoint(map(plain, facts.classes))
    values = {"format_version": manifest.FORMAT_VERSION, **asdict(facts)}
    with files.atomic(out) as draft:
        files.write_json(draft / manifest.FACTS, values)
        files.write_json(draft / ACCOUNT, account)
        files.write_json(draft / PROBLEMS, [[p.cause.name, p.subject, p.detail] for p in problems])
        with parquet.ParquetWriter(draft / manifest.TABLE, manifest.SCHEMA) as table:
            for start in range(0, len(samples), manifest.ROWS_AT_ONCE):
                rows = [
                    _row(one, facts, _planes(one, facts, by_class) if one.masks else None)
                    for one in samples[start : start + manifest.ROWS_AT_ONCE]
                ]
                table.write_table(pa.Table.from_pylist(rows, manifest.SCHEMA))


def read_account(folder: Path) -> Account:
    return dict(files.read_json(folder / ACCOUNT))


def read_problems(folder: Path) -> list[Problem]:
    return [Problem(Cause[cause], *rest) for cause, *rest in files.read_json(folder / PROBLEMS)]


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
        "artefacts": sample.artefacts,
        "left_out": sample.left_out and sample.left_out.name,
    }
