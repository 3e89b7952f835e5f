"""What is particular to training a backbone: pixels in batches, swaps and weight interpolation."""

import copy
from dataclasses import replace

import numpy as np
import torch

from jcnn.data import selection
from jcnn.data.augment import Augmentation
from jcnn.data.batches import Batches
from jcnn.data.loader import Loader
from jcnn.device import images_a_batch
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from jcnn.plan import ModelPlan
from jcnn.training.checkpoints import Checkpoints

LEAST_FEATURE_SIZE = 100.0  # Smaller features will grow, so they earn the head no higher rate.


class FineTune:
    def __init__(self, plan: ModelPlan, spec: Spec, loader: Loader) -> None:
        self._tuning = tuning = plan.fine_tuning
        backbone = create_backbone(plan.backbone, pretrained=plan.pretrained, stages=tuning.stages)
        backbone.freeze(tuning.frozen_share, norms=tuning.frozen_norms)
        self.trainee = Classifier(spec, backbone)
        self._start = copy.deepcopy(backbone.state_dict()) if tuning.interpolation else {}
        self.batches = _training_batches(plan, loader)
        self.head_boost = 1.0
        if tuning.head_pace:
            self.head_boost = tuning.head_pace / self._feature_size() / plan.learning_rate
        rows = selection.in_detail(loader.dataset, "val")
        self._val = Batches(loader=loader, rows=rows, seed=0, balance_groups=plan.balance_groups)

    def validation(self) -> list[Batches]:
        """Validation images share any shortcut, so a model that swaps is also judged on swaps."""
        val, training = self._val, self.batches
        if training.sources is None and training.artefact_sources is None:
            return [val]
        sources, marks = training.sources, training.artefact_sources
        return [
            val,
            replace(val, sources=sources, artefact_sources=marks, margins=training.margins),
        ]

    def finish(self, checkpoints: Checkpoints) -> Classifier:
        if self._tuning.interpolation:
            checkpoints.interpolate(self._start, self._tuning.interpolation, self.validation())
        return self.trainee

    @torch.no_grad()
    def _feature_size(self) -> float:
        """Return the sum of the head's inputs at a place. It differs tenfold between backbones."""
        loader, rows = self.batches.loader, self.batches.rows
        sample = rows[:: -(-len(rows) // images_a_batch(loader.dataset.size))]
        loader.device.place(self.trainee.eval())
        with loader.device.autocast():
            features = self.trainee.features(loader.scenes(sample).images)
        return max(float(features.float().abs().sum(1).mean()), LEAST_FEATURE_SIZE)


def _training_batches(plan: ModelPlan, loader: Loader) -> Batches:
    guidance, tuning, rows = plan.guidance, plan.fine_tuning, np.array(plan.rows)
    tile = tuning.tile if guidance and guidance.propagate and loader.located.any() else None
    loader.keep_on_gpu()
    known, summary = loader.located | loader.without_evidence, loader.evidence.summary
    swaps = guidance is not None and guidance.swap
    return Batches(
        loader=loader,
        rows=rows,
        seed=plan.seed,
        augmentation=Augmentation(**tuning.augmentation),
        sources=rows[known[rows]] if swaps and summary.drawn else None,
        artefact_sources=rows if swaps and summary.marked else None,
        margins=summary.margins,
        placement=Augmentation(**tuning.placement) if tuning.placement else None,
        tile=tile,
        balance_groups=plan.balance_groups,
    )
