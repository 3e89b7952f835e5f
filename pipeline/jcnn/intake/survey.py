"""Find the images, and for each one the annotations that belong to it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from jcnn.annotations import class_lists, formats, label_maps
from jcnn.annotations.foreground import Foreground
from jcnn.annotations.label_maps import Summary
from jcnn.annotations.names import plain, split_named, unnumbered
from jcnn.annotations.reading import MATLAB, parsing, stem
from jcnn.annotations.shapes import UNNAMED, Annotation
from jcnn.data.cache import Memo
from jcnn.errors import DataError
from jcnn.intake import frames, roles
from jcnn.intake.frames import Header
from jcnn.intake.inventory import Inventory
from jcnn.intake.matching import ImageIndex
from jcnn.intake.problems import Cause, Problem, describe
from jcnn.intake.roles import File
from jcnn.intake.series import SeriesIndex


@dataclass(slots=True, eq=False)
class LabelMap:
    """A mask file, the label that its folder gives it, and the values in it that count."""

    file: File
    label: str
    summary: Summary
    values: list[int] = field(default_factory=list)


class Survey:
    """The user's files, read and matched. No image is decoded.

    Attributes:
        images: The image files whose header can be read.
        headers, shapes, maps: By the image file's name.
        unused: The files among the images that no setting names, and that are no images.
        tables: The files among the images and annotations that may be labels files.
        unread: The names of the files among the images that may be photos, and cannot be read.
        companions: Read-me files, class lists and the like.
        damaged: The images that have an annotation which cannot be read.
        without_objects: The images that YOLO labels describe by an empty file, or by none.
    """

    def __init__(
        self, inventory: Inventory, choice: Literal["auto"] | Sequence[str], memo: Memo
    ) -> None:
        files = roles.assign(inventory)
        self._inventory = inventory
        self.problems = [Problem(Cause.UNKNOWN_FILE, file.name) for file in files.unknown]
        self.unused, self.companions = files.unused, files.companions
        others = (*files.unused, *files.documents, *files.unknown)
        self.tables = [file for file in others if file.name.lower().endswith(roles.TABLES)]
        self.headers = self._read_headers(files.images, memo)
        self.images = [file for file in files.images if file.name in self.headers]
        self.unread = [file.name for file in files.images if file.name not in self.headers]
        self.unread += [file.name for file in files.unknown if file.source < 0]
        if not self.images:
            raise DataError(
                f"{inventory.images.path} holds no images that can be read. Point data.images "
                f"at a folder of JPEG, PNG, TIFF or medical files.\n{describe(self.problems)}"
            )
        self._names = [file.name for file in files.images]
        self.shapes: dict[str, list[tuple[File, Annotation]]] = {}
        self.maps: dict[str, list[LabelMap]] = {}
        self.damaged: set[str] = set()
        labels = self._add_shapes(files.documents)
        inside = [file for file in self.images if file.name.lower().endswith(MATLAB)]
        maps = self._add_maps(files.masks + inside, memo)
        if inventory.annotations and (files.documents or files.masks or files.unknown):
            self._require_a_match()
        self.without_objects = self._find_without_objects()
        values = {value for found in maps for value in found.summary.values}
        labels |= {name for found in maps for name in found.summary.names}
        self.foreground = Foreground(choice, labels | {found.label for found in maps}, values)
        self._choose_values(maps)

    def single(self, found: list[str], subject: str, if_none: Cause) -> str | None:
        """Return the one image found for `subject`, or note why there is not exactly one."""
        if len(found) > 1:
            self._note(Cause.AMBIGUOUS_NAME, subject, " and ".join(found[:5]))
        elif not found:
            self._note(if_none, subject)
        return found[0] if len(found) == 1 else None

    def _note(self, cause: Cause, subject: str, detail: str = "") -> None:
        self.problems.append(Problem(cause, subject, detail))

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self._inventory.images.path, self._names)

    @cached_property
    def _series(self) -> SeriesIndex:
        return SeriesIndex(self.headers)

    @cached_property
    def _by_bytes(self) -> dict[int | None, list[str]]:
        names: dict[int | None, list[str]] = defaultdict(list)
        for file in self.images:
            names[Path(file.path).stat().st_size].append(file.name)
        return names

    def _read_headers(self, images: list[File], memo: Memo) -> dict[str, Header]:
        by_key = {f"header-{file.hash}": file for file in images}
        found = {
            by_key[key].hash: header if isinstance(header, DataError) else Header(**header)
            for key, header in memo.map(_header, by_key, "Finding images")
        }
        headers = {}
        for file in images:
            if isinstance(header := found[file.hash], DataError):
                self._note(Cause.UNREADABLE_IMAGE, file.name, str(header))
            else:
                headers[file.name] = header
        return headers

    def _add_shapes(self, documents: list[File]) -> set[str]:
        """Match the annotations in the documents, and return the labels that they use."""

        @cache
        def class_names(folder: Path, source: int) -> dict[int, str]:
            path = class_lists.find(folder, self._inventory.annotations[source].folder.resolve())
            return class_lists.read(path) if path else {}

        labels = set()
        for file in documents:
            path = Path(file.path)
            names = class_names(path.parent.resolve(), file.source) if path.suffix == ".txt" else {}
            try:
                annotations = formats.read(path, names)
            except DataError as error:
                self._note(Cause.UNREADABLE_ANNOTATION, file.name, str(error))
                self.damaged.update(self.index.paired_with(file.path))
                continue
            if annotations is None:
                self._note(Cause.UNKNOWN_FILE, file.name)
            else:
                labels |= {shape.label for one in annotations for shape in one.shapes}
                self._attach(file, annotations)
        return labels

    def _attach(self, file: File, annotations: list[Annotation]) -> None:
        segmented = set()
        for annotation in annotations:
            subject = f"{file.name} ({annotation.image})" if annotation.image else file.name
            found = self._images_for(file, annotation)
            if image := self.single(found, subject, Cause.ANNOTATION_WITHOUT_IMAGE):
                self.shapes.setdefault(image, []).append((file, annotation))
                segmented |= {image} if annotation.slice else set()
                for line in annotation.skipped:
                    self._note(Cause.SKIPPED_SHAPE, image, f"in {file.name}, {line}")
        for image in self._series.beside(segmented) if segmented else ():
            self.shapes.setdefault(image, []).append((file, Annotation("")))  # SEG omits these.

    def _images_for(self, file: File, annotation: Annotation) -> list[str]:
        if annotation.slice:
            return self._series.source_of(annotation.slice)
        # Files get renamed in pairs while the name inside stays, so a twin's name counts first.
        twins = self.index.paired_with(file.path, loosely=False) if annotation.sidecar else []
        named = self.index.named(annotation.image, file.path) if annotation.image else []
        if annotation.image_bytes and len(named) != 1:
            sized = self._by_bytes.get(annotation.image_bytes, [])
            named = [name for name in named if name in sized] or named or sized
        if len(twins) == 1 and (not named or stem(named[0]) != stem(twins[0])):
            return twins
        by_own_name = annotation.sidecar or not annotation.image
        return named or (self.index.paired_with(file.path) if by_own_name else [])

    def _add_maps(self, masks: list[File], memo: Memo) -> list[LabelMap]:
        summaries = dict(memo.map(_summary, {f"map-{f.hash}": f for f in masks}, "Reading masks"))
        maps = []
        for file in masks:
            found = [file.name] if file.name in self.headers and file.source < 0 else None
            found = found or self.index.paired_with(file.path)
            if isinstance(summary := summaries[f"map-{file.hash}"], DataError):
                self._note(Cause.UNREADABLE_ANNOTATION, file.name, str(summary))
                self.damaged.update(found)
                continue
            label_map = LabelMap(file, UNNAMED, Summary(**summary))
            groups = {name: [name] for name in found}
            if not found and label_map.summary.affine:
                groups = {names[0]: names for names in self._series.under(file, label_map.summary)}
            if first := self.single(list(groups), file.name, Cause.ANNOTATION_WITHOUT_IMAGE):
                label_map.label = _folder_label(file, first)
                maps.append(label_map)
                for image in groups[first]:
                    self.maps.setdefault(image, []).append(label_map)
        if len({plain(found.label) for found in maps} - {UNNAMED}) < 2:
            for label_map in maps:
                label_map.label = UNNAMED
        return maps

    def _require_a_match(self) -> None:
        if not (self.shapes or self.maps):
            names = ", ".join(str(source.path) for source in self._inventory.annotations)
            raise DataError(
                f"{names}: no annotation could be matched to an image in "
                f"{self._inventory.images.path}, such as {self.images[0].name}.\n"
                f"{describe(self.problems)}"
            )

    def _find_without_objects(self) -> set[str]:
        listed = {
            name: any(annotation.shapes for _, annotation in own)
            for name, own in self.shapes.items()
            if any(annotation.omits_empty for _, annotation in own)
        }
        folders = {name.rpartition("/")[0] for name in listed}
        unlisted = self.headers.keys() - self.shapes.keys() - self.maps.keys() - self.damaged
        empty = {name for name, has_shapes in listed.items() if not has_shapes}
        names = empty | {name for name in unlisted if name.rpartition("/")[0] in folders}
        self.problems += [Problem(Cause.NO_OBJECTS, name) for name in sorted(names)]
        return names

    def _choose_values(self, maps: list[LabelMap]) -> None:
        by_source = defaultdict(list)
        for found in maps:
            if found.label == UNNAMED or self.foreground.counts(found.label):
                by_source[found.file.source].append(found)
        for number, group in by_source.items():
            source = self._inventory.annotations[number] if number >= 0 else self._inventory.images
            chosen = self.foreground.values([found.summary for found in group], str(source.path))
            for found, values in zip(group, chosen, strict=True):
                found.values = values


def _header(file: File) -> dict[str, object]:
    header = frames.read_header(Path(file.path))
    return {
        name: value
        for name in Header.__match_args__
        if (value := getattr(header, name)) is not None
    }


def _summary(file: File) -> dict[str, object]:
    with parsing():
        return vars(label_maps.summarise(Path(file.path)))


def _folder_label(mask: File, image: str) -> str:
    """Return the mask's folder if it names a kind of evidence, as in one folder a lesion."""
    shared = {plain(folder) for folder in image.split("/")[:-1]} | roles.MASK_FOLDERS
    for folder in reversed(mask.name.split("/")[:-1]):
        if not split_named(folder):
            return UNNAMED if plain(folder) in shared else unnumbered(folder)
    return UNNAMED
