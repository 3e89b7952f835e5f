"""Find labels that a trusted model contradicts wholesale, as when class names are swapped.

A model trained on such labels agrees with their validation images too, so no comparison shows it.
"""

from typing import NamedTuple

import numpy as np

from jcnn.adapters.classes import matching
from jcnn.data.dataset import Dataset
from jcnn.data.features import use_store
from jcnn.device import Device
from jcnn.evaluation.comparison import probabilities_for
from jcnn.intervals import proportion
from jcnn.models.classifier import Classifier

IMAGES_A_CLASS = 30
MOSTLY = 0.7


class Tally(NamedTuple):
    """How a model answers some images of a class. `rival` is its commonest other answer."""

    images: int
    missed: int
    is_contradicted: bool
    is_familiar: bool
    rival: str


def contradiction(
    champion: Classifier, dataset: Dataset, is_new: np.ndarray, device: Device
) -> str | None:
    """Say how the champion contradicts the labels, where its own weakness cannot explain that.

    On another site's images it may well miss a class, but hardly exchange two.
    """
    use_store(champion, dataset.cache_dir, device)
    new, old = (_tallies(champion, dataset, side, device) for side in (is_new, ~is_new))
    for name, tally in new.items():
        was_known = name in old and old[name].missed <= (1 - MOSTLY) * old[name].images
        if tally.is_contradicted and ((was_known and tally.is_familiar) or _go_round(name, new)):
            return _sentence(name, tally, "new")
    return next((_sentence(n, old[n], "earlier") for n in old if _go_round(n, old)), None)


def _tallies(
    model: Classifier, dataset: Dataset, among: np.ndarray, device: Device
) -> dict[str, Tally]:
    known = np.flatnonzero(matching(model.spec.classes, dataset.classes).any(0))
    order = np.flatnonzero(among)
    order, tallies = order[np.argsort(dataset.lots()[order])], {}
    for column in known:
        if len(rows := order[dataset.targets[order, column]][:IMAGES_A_CLASS]):
            probabilities, unfamiliar = probabilities_for(model, dataset, rows, device)
            others = np.where(dataset.targets[rows], 0, probabilities)
            missed = probabilities[:, column] < (0.5 if dataset.multilabel else others.max(1))
            share = proportion(missed, dataset.manifest["unit"].to_numpy()[rows])
            tallies[dataset.classes[column]] = Tally(
                images=len(rows),
                missed=int(missed.sum()),
                is_contradicted=bool(share and share.value >= MOSTLY and share.low > 0.5),
                is_familiar=unfamiliar.mean() < 0.5,
                rival=dataset.classes[others.sum(0).argmax()],
            )
    return tallies


def _go_round(start: str, tallies: dict[str, Tally]) -> bool:
    """Tell whether each class is taken for the next, and the last for the first."""
    name = start
    for _ in tallies:
        if name not in tallies or not tallies[name].is_contradicted:
            return False
        if (name := tallies[name].rival) == start:
            return True
    return False


def _sentence(name: str, tally: Tally, age: str) -> str:
    return (
        f"of {tally.images} {age} images labelled {name}, it takes {tally.missed} for another "
        f"class, mostly for {tally.rival}"
    )
