"""What is particular to training a backbone: pixels in batches, swaps and weight interpolation."""

import copy
from dataclasses import replace

import numpy as np
import torch

from jcnn.data import selection
from jcnn.data.augment import Augmentation
from jcnn.data.batches import Batches
from jcnn.data.source import Source
from jcnn.device import images_a_batch
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from jcnn.plan import ModelPlan
from jcnn.training.checkpoints import Checkpoints

LEAST_FEATURE_SIZE = 100.0  # Smaller features will grow, so they earn the head no higher rate.


class FineTune:
    def __init__(self, plan: ModelPlan, spec: Spec, source: Source) -> None:
        self._tuning = tuning = plan.fine_tuning
        backbone = create_backbone(plan.backbone, pretrained=plan.pretrained, stages=tuning.stages)
        backbone.freeze(tuning.frozen_share, norms=tuning.frozen_norms)
        self.trainee = Classifier(spec, backbone)
        self._start = copy.deepcopy(backbone.state_dict()) if tuning.interpolation else {}
        self.batches = _training_batches(plan, source)
        self.head_boost = 1.0
        if tuning.head_pace:
            self.head_boost = tuning.head_pace / self._feature_size() / plan.learning_rate
        rows = selection.split_rows(source.dataset, "val")
        self._val = Batches(source=source, rows=rows, seed=0, balance_groups=plan.balance_groups)

    def validation(self) -> list[Batches]:
        """Validation images share any shortcut, so a model that swaps is also judged on swaps."""
        val, training = self._val, self.batches
        if training.donors is None and training.artefact_donors is None:
            return [val]
        donors, marks = training.donors, training.artefact_donors
        return [val, replace(val, donors=donors, artefact_donors=marks, margins=training.margins)]

    def finish(self, checkpoints: Checkpoints) -> Classifier:
        if self._tuning.interpolation:
            checkpoints.interpolate(self._start, self._tuning.interpolation, self.validation())
        return self.trainee

    @torch.no_grad()
    def _feature_size(self) -> float:
        """Return the sum of the head's inputs at a place. It differs tenfold between backbones."""
        source, rows = self.batches.source, self.batches.rows
        sample = rows[:: -(-len(rows) // images_a_batch(source.dataset.size))]
        source.device.place(self.trainee.eval())
        with source.device.autocast():
            features = self.trainee.features(source.scenes(sample).images)
        return max(float(features.float().abs().sum(1).mean()), LEAST_FEATURE_SIZE)


def _training_batches(plan: ModelPlan, source: Source) -> Batches:
    guidance, tuning, rows = plan.guidance, plan.fine_tuning, np.array(plan.rows)
    tile = tuning.tile if guidance and guidance.propagate and source.located.any() else None
    if not tile:  # Tiles are cut on the host.
        source.keep_on_gpu()
    known, summary = source.located | source.clear, source.evidence.summary
    swaps = guidance is not None and guidance.swap
    return Batches(
        source=source,
        rows=rows,
        seed=plan.seed,
        augmentation=Augmentation(**tuning.augmentation),
        donors=rows[known[rows]] if swaps and summary.drawn else None,
        artefact_donors=rows if swaps and summary.marked else None,
        margins=summary.margins,
        placement=Augmentation(**tuning.placement) if tuning.placement else None,
        tile=tile,
        balance_groups=plan.balance_groups,
    )
