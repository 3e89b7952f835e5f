"""Recognise an annotation file by its content and hand it to its reader."""

from pathlib import Path

from defusedxml import ElementTree

from jcnn.annotations import voc
from jcnn.annotations.reading import parsing
from jcnn.annotations.shapes import Annotation


def read(path: Path) -> list[Annotation] | None:
    with parsing():
        if path.suffix.lower() == ".xml":
            return list(voc.read(ElementTree.parse(path).getroot()))
    return None
