"""What the folders above an image say: its split, its class or its patient."""

import re
from collections import defaultdict

from jcnn.annotations.names import plain, split_named
from jcnn.intake.samples import Sample

CONTAINERS = {"images", "image", "img", "imgs", "jpegimages", "data"}
_PATIENT = re.compile(
    r"(patient|pat|subject|subj|sub|case|study|tcga\D*)[-_ ]?\w?\d", re.IGNORECASE
)
_BATCH = re.compile(r"20\d\d|(batch|part|fold|day|week|run|site)[-_ ]?\w{1,3}$", re.IGNORECASE)


def split_of(sample: Sample) -> str | None:
    return next(filter(None, map(split_named, sample.file.name.split("/")[:-1])), None)


def classes_and_patients(samples: list[Sample]) -> tuple[dict[Sample, str], dict[Sample, str]]:
    """Return the folder that names each sample's class, and the one that names its patient.

    The class is at the first depth where the folders differ, unless those are patients or batches.
    """
    paths = {
        sample: [
            folder
            for folder in sample.file.name.split("/")[:-1]
            if not split_named(folder) and plain(folder) not in CONTAINERS
        ]
        for sample in samples
    }
    classes: dict[Sample, str] = {}
    for depth in range(max(map(len, paths.values()))):
        level = {sample: path[depth] for sample, path in paths.items() if len(path) > depth}
        spelling = {folder.casefold(): folder for folder in sorted(set(level.values()))}
        if len(spelling) > 1 and _are_patients(level):
            return classes, level
        if len(spelling) > 1 and not classes and not _are_batches(paths, depth):
            classes = {sample: spelling[folder.casefold()] for sample, folder in level.items()}
    return classes, {}


def _are_batches(paths: dict[Sample, list[str]], depth: int) -> bool:
    """Tell `2023/cat, 2023/dog, 2024/cat, 2024/dog` from classes that have subfolders."""
    below = defaultdict(set)
    for path in paths.values():
        if len(path) > depth + 1:
            below[path[depth]].add(path[depth + 1].casefold())
    shared = set.intersection(*below.values()) if below else set()
    return len(shared) > 1 and all(_BATCH.search(folder) for folder in below)


def _are_patients(level: dict[Sample, str]) -> bool:
    members = defaultdict(list)
    for sample, folder in level.items():
        members[folder].append(sample)
    if all(_PATIENT.match(folder) for folder in members):
        return True
    if not all(re.search(r"\d", folder) for folder in members):
        return False
    patients = [{sample.header.patient for sample in own} for own in members.values()]
    if all(len(own) == 1 and None not in own for own in patients):
        return True
    # A patient's folder has slices with and without the lesion; a class's has one kind.
    kinds = [{bool(s.masks) for s in own if s.masks is not None} for own in members.values()]
    return sum(len(own) == 2 for own in kinds) > len(kinds) / 2
