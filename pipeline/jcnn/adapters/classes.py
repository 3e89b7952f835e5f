"""Match a model's classes with those of a data set."""

import copy
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jcnn.adapters.model import AnyModel, some_names
from jcnn.annotations.names import plain
from jcnn.errors import DataError, suggest

# From the strictest. ImageNet's classes are lists of synonyms, and folders are often plurals.
SPELLINGS: tuple[Callable[[str], Iterable[str]], ...] = (
    lambda name: [name],
    lambda name: [plain(name)],
    lambda name: [plain(part).removesuffix("s") for part in name.split(",")],
)


def matching(own: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Return booleans (own, classes), true where a model's class is that of the data."""
    same = np.zeros((len(own), len(classes)), bool)
    for spell in SPELLINGS:
        free = [(row, set(spell(own[row]))) for row in np.flatnonzero(~same.any(1)).tolist()]
        for column in np.flatnonzero(~same.any(0)).tolist():
            wanted = set(spell(classes[column]))
            same[[row for row, forms in free if forms & wanted], column] = True
    return same


def for_data(model: AnyModel, classes: list[str], *, multilabel: bool) -> AnyModel:
    """Return the model with its outputs named after the data's classes, if nothing names them."""
    model = copy.copy(model)
    if not model.is_jcnn and not model.thresholds:  # Few formats record it, and the labels show it.
        model.multilabel = multilabel
    own, unknown = model.classes, np.flatnonzero(~matching(model.classes, classes).any(0))
    if not len(unknown):
        return model
    if "classes" not in model.origins and len(own) == len(classes):
        model.classes = sorted(classes)
        model.origins = model.origins | {"classes": "assumed: the data's, in alphabetical order"}
        return model
    if (len(classes), len(unknown)) == (2, 1) and own == [f"not {own[-1]}", own[-1]]:
        model.classes = [classes[unknown[0]], own[-1]]  # A lone score names only one class.
        return model
    names = [classes[column] for column in unknown]
    known = f"It knows {some_names(model.classes)}.{suggest(names[0], model.classes)}"
    if "classes" not in model.origins:
        known = f"It has {len(model.classes)} outputs, and its files do not name them."
    raise DataError(
        f"The data has classes that the model lacks: {some_names(names)}. {known} Name its "
        "outputs in their order with --classes, in the data's words, or leave those images out."
    )
