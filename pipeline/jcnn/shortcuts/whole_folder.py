"""Masks for a folder that is audited whole: estimated from a few or, for objects, from none."""

import copy
from dataclasses import dataclass

import numpy as np
from torch.nn import functional

from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.device import choose_device, chunks
from jcnn.masks.object_finder import ObjectFinder
from jcnn.masks.propagate import propagate
from jcnn.planning.make import make_plan
from jcnn.shortcuts.scan.pictures import unpadded
from jcnn.shortcuts.scan.search import Search
from jcnn.shortcuts.scan.sources import first_look
from jcnn.shortcuts.verdict import Check

MOST_FOUND = 600  # Enough to choose the swap's subjects from.
# How much more of a photo's middle than of its edge an object covers. Birds: 0.63; tiles: 0.48.
STANDS_OUT = 0.55
DRAW = "give about ten masks with --annotations"


@dataclass(frozen=True)
class Masks:
    """`doubtful` says that nothing was drawn, and the images do not seem to show objects."""

    evidence: Evidence
    notes: list[str]
    doubtful: bool = False

    def trust(self, check: Check) -> Check:
        """Withdraw an accusation where masks may miss the evidence, which then moves too."""
        if not (self.doubtful and check.shortcut):
            return check
        return Check(None, f"{check.reason}, but the estimated masks may miss the evidence; {DRAW}")


def as_one_split(dataset: Dataset) -> Dataset:
    """No classifier is trained, so nothing is held back, and every drawn mask can teach."""
    whole = copy.copy(dataset)
    whole.manifest = dataset.manifest.assign(split="train")
    return whole


def estimate_masks(settings: Settings, dataset: Dataset) -> Masks:
    evidence = propagate(make_plan(settings, dataset).masks, dataset)
    if evidence.summary.drawn:
        return Masks(evidence, evidence.summary.sentences())
    size, look = first_look(settings, dataset)
    if look is None:
        why = "the model settings allow no pretrained network to find the objects"
        return Masks(evidence, [f"No mask was given, and {why}."])
    finder = ObjectFinder(look, dataset.at(size), choose_device(settings.train.device))
    prominence = _find_objects(finder, evidence)
    evidence.summary.estimator = "the object finder"
    note = "No mask was given, so each image's main object was estimated from none."
    if prominence < STANDS_OUT:
        note += f" These images do not seem to show one: {DRAW}."
    return Masks(evidence, [note], doubtful=prominence < STANDS_OUT)


def _find_objects(finder: ObjectFinder, evidence: Evidence) -> float:
    """Fill in the masks, and return how much more they cover of the middle than of the edge."""
    dataset, search = finder.dataset, Search.of(finder.dataset)
    rows = np.concatenate([search.rows, search.held_out])  # Whose features the scan needs too.
    rows = rows[selection.in_turns(selection.strata(dataset.targets)[rows])][:MOST_FOUND]
    finder.describe(rows)
    finder.fit(rows)
    prominence = []
    for batch in chunks(rows, dataset.size):
        probabilities = finder.predict(batch)
        evidence.set_masks(batch, (probabilities > 0.5).numpy())
        sharpness = (probabilities**2).sum((1, 2, 3)) / probabilities.sum((1, 2, 3)).clamp(min=1e-6)
        evidence.confidence[batch] = sharpness.numpy()
        for row, mask in zip(batch, probabilities > 0.5, strict=True):
            picture = unpadded(mask, dataset.own_sizes[row]).float()
            cells = functional.adaptive_avg_pool2d(picture, 6)[0]
            edge = (cells.sum() - cells[1:-1, 1:-1].sum()) / 20
            prominence.append(float(cells[2:-2, 2:-2].mean() - edge))
    return float(np.mean(prominence))
