"""The share of a model's causal effect that lies inside the masks."""

import numpy as np
import torch

from jcnn.data import swap
from jcnn.data.loader import Loader
from jcnn.data.selection import shuffled
from jcnn.device import images_a_batch
from jcnn.explain.causal import intervene
from jcnn.explain.question import Question
from jcnn.intervals import Estimate
from jcnn.models.classifier import Classifier

FEWEST_IMAGES = 8
LEVELS = 4
RESAMPLES = 1000


def sample_rows(loader: Loader, rows: np.ndarray) -> np.ndarray:
    """Choose rows with evidence, one a unit and class by class, and fewer the larger the input."""
    dataset = loader.dataset
    rows = shuffled(dataset, rows[(loader.located & ~loader.without_evidence)[rows]])
    firsts = np.unique(dataset.manifest["unit"].to_numpy()[rows], return_index=True)[1]
    return shuffled(dataset, rows[firsts])[: max(FEWEST_IMAGES, images_a_batch(dataset.size))]


def causal_share(model: Classifier, loader: Loader, rows: np.ndarray) -> Estimate | None:
    """Return the evidence's part in the A-ACE of evidence and background, summed over the rows.

    Each of the two is set as a whole: a background repeats itself, so no small part of it has an
    effect. The evidence has a margin, or its outline would survive every intervention.
    """
    rng, effects = np.random.default_rng(0), []
    for row in rows:
        scenes = loader.scenes(np.array([row]))
        inside = swap.erased_region(scenes)[0, 0]
        if inside.all():
            continue
        target = int(rng.choice(np.flatnonzero(loader.dataset.targets[row])))
        question = Question(model=model, target=target, multilabel=model.spec.multilabel)
        with torch.no_grad(), loader.device.autocast():
            effects.append(intervene(question, scenes.images, inside, levels=LEVELS).a_ace)
    if not np.sum(effects):
        return None
    outside, within = np.transpose(effects)
    draws = rng.integers(len(within), size=(RESAMPLES, len(within)))
    totals = (outside + within)[draws].sum(1)
    low, high = np.quantile(within[draws].sum(1)[totals > 0] / totals[totals > 0], (0.025, 0.975))
    return Estimate(float(within.sum() / np.sum(effects)), float(low), float(high))
