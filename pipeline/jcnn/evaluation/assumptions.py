"""Settle what a model's files leave open by trying it, and notice when it is being fed wrongly."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from jcnn.adapters.classes import matching
from jcnn.adapters.model import FUNCTION, AnyModel
from jcnn.annotations.shapes import Size
from jcnn.data.dataset import Dataset
from jcnn.data.selection import shuffled
from jcnn.evaluation.metrics import Scores
from jcnn.shortcuts.verdict import Check

# The commonest first: plain, torchvision's, Inception's, Keras's own layers, and Caffe's.
USUAL_VALUES: list[dict[str, Any]] = [
    {},
    {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    {"mean": (0.5,), "std": (0.5,)},
    {"white": 255.0},
    {"white": 255.0, "channels": "bgr", "mean": (103.939, 116.779, 123.68)},
]
TRIED_IMAGES = 64
ALIKE = 0.005  # A Brier score must be better by this to outweigh a commoner choice.
NEAR_CHANCE = 0.2  # Of the way from chance to no error.


def try_usual(
    model: AnyModel, dataset: Dataset, predict: Callable[[AnyModel, np.ndarray], np.ndarray]
) -> AnyModel:
    """Return the model with the usual normalisation and size that suit it best, where unknown.

    Args:
        predict: From a model and rows to its probabilities.
    """
    if model.kind == FUNCTION:  # It takes RGB in [0, 1] by contract.
        return model
    rows = np.sort(shuffled(dataset, np.arange(len(dataset)))[:TRIED_IMAGES])
    same = matching(model.classes, dataset.classes)

    def error(candidate: AnyModel) -> float:
        said, targets = predict(candidate, rows) @ same, dataset.targets[rows]
        # A wrong order of classes must not make the worst preprocessing look best.
        order = linear_sum_assignment(targets.T @ said, maximize=True)[1]
        return float(np.mean((said[:, order] - targets) ** 2))

    grey = model.preprocessing.channels == "grey"
    values = [one for one in USUAL_VALUES if not grey or len(one.get("mean", ())) < 3]
    sizes: list[dict[str, Any]] = [{}, {"size": median_size(dataset)}]
    for part, choices in (("values", values), ("geometry", sizes)):
        if part in model.origins:
            continue
        candidates = [copy.copy(model) for _ in choices]
        for candidate, choice in zip(candidates, choices, strict=True):
            candidate.preprocessing = replace(model.preprocessing, **choice)
        errors = np.array([error(candidate) for candidate in candidates])
        model = candidates[int(np.argmax(errors <= errors.min() + ALIKE))]
        model.origins = model.origins | {part: f"assumed: the best of {len(choices)} usual ones"}
    return model


def median_size(dataset: Dataset) -> Size:
    height, width = np.median(dataset.own_sizes, 0).round().astype(int).tolist()
    return height, width


def judge_accuracy(scores: Scores, model: AnyModel, dataset: Dataset) -> Check | None:
    """Object to a model that does little better than guessing, as every other test then fails."""
    recalls = [recall.value for recall in scores.recall if recall]
    found, chance = float(np.mean(recalls)), 1 / len(recalls)
    if dataset.multilabel:
        found, chance = scores.auroc or 1.0, 0.5
    bar = chance + NEAR_CHANCE * (1 - chance)
    if found >= bar or len(recalls) < 2:
        return None
    advice = "check the classes and the preprocessing"
    shares = scores.confusion / dataset.targets.sum(0).clip(min=1)[:, None]
    truths, answers = linear_sum_assignment(shares, maximize=True)
    if not dataset.multilabel and (reordered := shares[truths, answers].mean()) >= bar:
        names = np.array(model.classes, object)
        outputs, columns = matching(model.classes, dataset.classes).nonzero()
        names[outputs] = np.array(dataset.classes)[np.argsort(answers)[columns]]
        advice = f"with --classes {','.join(names[:20])} it would be {reordered:.0%}"
    figure = "AUROC" if dataset.multilabel else "balanced accuracy"
    return Check(
        None,
        f"its {figure} is {found:.0%} where chance is {chance:.0%}, so a mismatch between the "
        f"model and these images is likely; {advice}",
    )
