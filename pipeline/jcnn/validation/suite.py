"""The Great Expectations suite on the manifest."""

from pathlib import Path

from jcnn.data import manifest
from jcnn.data.problems import Problem


def check(folder: Path) -> list[Problem]:
    return manifest.read(folder)[1].problems
