"""Everything that can be wrong with a data set, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

REDRAW = "To draw all splits again, delete splits.csv and run `dvc repro --force`."


class Cause(Enum):
    """A kind of problem: whether it stops the run, what it is, and its fix."""

    AMBIGUOUS_NAME = (
        True,
        "A name fits more than one image",
        "Put the image's folder in the name, or arrange the annotations in the images' folders.",
    )
    MASK_SIZE = (
        True,
        "An annotation does not fit its image's size or geometry",
        "Export it from the image as it is now, or remove it to train on the image without it.",
    )
    TWO_LABELS = (
        True,
        "The labels file disagrees with itself about an image",
        "Keep one row for the image. Write several labels in one cell, as in cat;dog.",
    )
    UNIT_IN_TWO_SPLITS = (
        True,
        "One patient or unit is in more than one split",
        "Give all its images one split in the labels file or the folders. If what keeps them "
        "together is no unit, correct data.columns.unit or data.folders.",
    )
    SPLITS_LEAK = (
        True,
        "The splits in splits.csv leak: most held-out images show an item of an earlier split",
        f"The splits were drawn before these units or near-copies were known. {REDRAW}",
    )
    IDS_AS_GROUPS = (
        True,
        "The group column seems to hold ids of patients or units",
        "Name it in data.columns.unit, which keeps each one's images in one split and is never "
        "published, and set data.columns.group to null. "
        "The group column is for a few kinds of image, of which the worst is reported.",
    )
    TOO_FEW_CLASSES = (
        True,
        "There are fewer than two classes",
        "Put the images in one folder a class, or give a labels file with image and label columns.",
    )
    CLASS_NOT_TRAINED = (
        True,
        "A class has no training image",
        "Add images of the class to the training split, or remove the class. If its folder is "
        "wrongly taken for a split, set data.folders.",
    )
    EMPTY_SPLIT = (
        True,
        "A split has no images",
        "Add images. A class needs three that are not copies or of one patient.",
    )
    MOSTLY_UNREADABLE = (
        True,
        "Most images cannot be read",
        "See the causes given for the single files.",
    )
    UNREADABLE_IMAGE = (
        False,
        "An image cannot be read, and is left out",
        "Copy or export the file again, or remove it.",
    )
    UNREADABLE_ANNOTATION = (
        False,
        "An annotation cannot be read, and is not used",
        "Export the file again, or remove it.",
    )
    UNKNOWN_FILE = (
        False,
        "A file is in no format that jcnn reads, and is not used",
        "If it is an image or an annotation, export it in one of the formats in docs/formats.md.",
    )
    UNUSED_FILE = (
        False,
        "A file among the images may hold labels or annotations, and is not used",
        "To use it, name it in data.labels or data.annotations. Save a workbook as CSV first.",
    )
    CLASS_WITHOUT_IMAGES = (
        False,
        "A class has no image that can be used, so the model will not know it",
        "Add images of the class, or correct those that are left out.",
    )
    UNCERTAIN_LABEL = (
        False,
        "A label is neither present nor absent, and its image is left out",
        "Write 1 or 0 in the cell, or set data.uncertain to present or absent.",
    )
    NO_LABEL = (
        False,
        "An image has no label, and is left out",
        "Give it a row in the labels file, or move it into its class's folder.",
    )
    FEW_WITH_SEVERAL = (
        False,
        "Only a few images have several labels, and they make all the data multi-label",
        "If each image should have one class, give these one label.",
    )
    LABEL_WITHOUT_IMAGE = (
        False,
        "A row of the labels file has no image",
        "Add the image, or correct its name in the file.",
    )
    ANNOTATION_WITHOUT_IMAGE = (
        False,
        "An annotation has no image",
        "Add the image, or give the annotation its image's name.",
    )
    DRAWN_TWICE = (
        False,
        "A mask from `jcnn annotate` is not used, as another annotation marks the same image",
        "Delete the one that you do not want.",
    )
    SKIPPED_SHAPE = (
        False,
        "Part of an annotation is not used",
        "Draw it again as a box, a polygon or a mask, or delete it.",
    )
    SHAPE_OUTSIDE = (
        False,
        "A box or outline reaches outside its image, and is cut at the edge",
        "Check that it was drawn on this image at this size.",
    )
    RESCALED = (
        False,
        "An annotation does not record its image's size, and its shapes are fitted to the image",
        "Check that they lie on the evidence.",
    )
    EMPTY_MASK = (
        False,
        "A mask is empty in a class that has evidence, and counts as not drawn",
        "Draw it, check data.foreground, or list the class in data.no_evidence.",
    )
    EMPTY_SLICE = (
        False,
        "A slice shows none of its volume's evidence, and is left out",
        "To learn from such slices as a class of their own, take the labels from the masks.",
    )
    NO_OBJECTS = (
        False,
        "An image has no objects in its YOLO labels, and is kept",
        "If it does show evidence, annotate it.",
    )
    EVIDENCE_IN_EMPTY_CLASS = (
        False,
        "A mask marks evidence in a class that data.no_evidence lists",
        "Check the image's label, or remove the mask.",
    )
    FULL_MASK = (
        False,
        "A mask covers the whole image, so it guides nothing",
        "Check data.foreground, or draw round the evidence alone.",
    )
    COPIES = (
        False,
        "Images are copies of each other, and are kept in one split",
        "Remove the copies, so that each image counts once.",
    )
    NEAR_COPIES = (
        False,
        "Images seem to show one item, and are kept in one split",
        "Nothing, if they do. If they show different items, set data.near_copies to false.",
    )
    TOO_MANY_ALIKE = (
        False,
        "Too many images look alike to be one item, so each is split on its own",
        "Nothing, if they show different items under a fixed camera. If many show one item, as "
        "the frames of a video do, name it in a unit column.",
    )
    LEAKED_IMAGE = (
        False,
        "The splits in splits.csv leak: a held-out image shows an item of an earlier split, and is "
        "left out",
        f"The splits were drawn before this unit or near-copy was known. {REDRAW}",
    )
    COPY_ACROSS_SPLITS = (
        False,
        "An image has a copy in a later split, and is left out so that it cannot leak",
        "Remove one of them, or put both in one split.",
    )
    ALSO_IN_PROJECT = (
        False,
        "An external image is among data.images too, and is not tested on",
        "Nothing, or remove it from one of the two folders.",
    )
    COPIES_WITH_TWO_LABELS = (
        False,
        "Copies of one image have different labels; exact copies are left out",
        "Remove the copy whose label is wrong.",
    )
    SMALL_CLASS = (
        False,
        "A class is too small to split, or absent from a split, so its figures are missing",
        "Add images. A class needs three that are not copies or of one patient.",
    )

    def __init__(self, stops: bool, text: str, fix: str) -> None:
        self.stops = stops
        self.text = text
        self.fix = fix


# What else stops a project concerns its splits and masks, which a scan or a test set does not use.
WRONG_LABELS = (Cause.AMBIGUOUS_NAME, Cause.TWO_LABELS)


@dataclass(frozen=True)
class Problem:
    """One case of a cause. `subject` is the file, or for some causes the class or split."""

    cause: Cause
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}" if self.detail else self.subject


def by_cause(problems: Iterable[Problem]) -> dict[Cause, list[Problem]]:
    """Group problems without repeats; the causes that stop the run come first."""
    groups = defaultdict(list)
    for problem in dict.fromkeys(problems):
        groups[problem.cause].append(problem)
    return {cause: groups[cause] for cause in Cause if cause in groups}


def describe(problems: Iterable[Problem], most: int = 10) -> str:
    """Return the problems as text, with up to `most` files for each cause."""
    lines = []
    for cause, cases in by_cause(problems).items():
        lines.append(f"{'error' if cause.stops else 'warning'}: {cause.text} ({len(cases)})")
        lines += [f"    {case}" for case in cases[:most]]
        if len(cases) > most:
            lines.append(f"    and {len(cases) - most} more")
        lines.append(f"  Fix: {cause.fix}")
    return "\n".join(lines)
