"""Recognise an annotation file by its content and hand it to its reader."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from defusedxml import DefusedXmlException, ElementTree

from jcnn.annotations import (
    box_csv,
    coco,
    cvat,
    dicom,
    label_studio,
    labelme,
    limits,
    via,
    voc,
    yolo,
)
from jcnn.annotations.reading import parsing, read_text
from jcnn.annotations.shapes import Annotation
from jcnn.annotations.tables import read_table
from jcnn.errors import DataError


def read(path: Path, class_names: Mapping[int, str]) -> list[Annotation] | None:
    """Return the annotations in a file, or None if it is in no format that holds shapes.

    Args:
        class_names: The names of YOLO's class numbers.
    """
    with parsing():
        match path.suffix.lower():
            case ".json":
                found = _from_json(path)
            case ".xml":
                found = _from_xml(path)
            case ".txt" if yolo.recognises(text := read_text(path)):
                found = yolo.read(text, class_names)
            case ".txt" | ".csv" | ".tsv":
                found = _from_table(path)
            case _:
                found = dicom.read_segmentation(path)
        return None if found is None else list(found)


def _from_json(path: Path) -> Iterable[Annotation] | None:
    document = json.loads(read_text(path))
    for reader in (coco, labelme, via, label_studio):
        if reader.recognises(document):
            annotations: Iterable[Annotation] = reader.read(document)
            return annotations
    return None


def _from_xml(path: Path) -> Iterable[Annotation] | None:
    limits.check_bytes(path, limits.TEXT_BYTES)
    try:
        root = ElementTree.parse(path).getroot()
    except DefusedXmlException:
        raise DataError("it declares XML entities, which no annotation needs") from None
    reader = {"annotation": voc.read, "annotations": cvat.read}.get(root.tag)
    return reader(root) if reader else None


def _from_table(path: Path) -> Iterable[Annotation] | None:
    table = read_table(
        path, lambda cells: via.is_header(cells) or box_csv.is_header(cells), allow_overlong=True
    )
    if table is None:
        return None
    return via.read_table(table) if via.is_header(table.header) else box_csv.read(table)
