"""Estimate masks with a small trained segmenter: for lesions and defects, and to work offline."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn.data.augment import Augmentation
from jcnn.data.batches import Batch, Batches
from jcnn.data.loader import Loader
from jcnn.models import losses
from jcnn.models.backbones import convolution, create_backbone
from jcnn.networks import SMALL
from jcnn.plan import MasksPlan
from jcnn.training.loop import Schedule, Trainer

BATCH_SIZE = 16
WIDTH = 48


class Network(nn.Module):
    """Adds a coarse map, which sees context, to a fine one, which sees edges."""

    def __init__(self, name: str, channels: int) -> None:
        super().__init__()
        pretrained = name != SMALL
        stages = (-3, -2) if pretrained else (0, 2)
        self.backbone = create_backbone(name, pretrained=pretrained, stages=stages)
        self.backbone.freeze(0.3 if pretrained else 0, norms=False)
        width = WIDTH if pretrained else self.backbone.channels[0]
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in self.backbone.channels)
        self.head = nn.Sequential(convolution(width, width), nn.Conv2d(width, channels, 1))

    def forward(self, images: Tensor) -> Tensor:
        pairs = zip(self.lateral, self.backbone(images), strict=True)
        fine, coarse = (lateral(features) for lateral, features in pairs)
        merged = fine + functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
        return self.head(merged).float() - 3  # Most pixels are background.


class Segmenter:
    name = "a small segmenter"
    folds = 1

    def __init__(self, loader: Loader, plan: MasksPlan) -> None:
        rows, backbone = np.array(plan.rows, int), plan.backbone
        self.loader, self._plan, self._rows_without_evidence = (
            loader,
            plan,
            rows[loader.without_evidence[rows]],
        )
        channels = loader.evidence.by_user.shape[1]
        self._network = Network(backbone, channels)
        self._rate = 1e-2 if backbone == SMALL else 3e-3
        self._trained = False

    def fit(self, rows: np.ndarray) -> None:
        """Train on these rows' masks. A second call goes on briefly from the first."""
        steps = int(np.clip(4 * len(rows), 200, 500)) // (4 if self._trained else 1)
        rate = self._rate / (3 if self._trained else 1)
        plan = self._plan
        changes = Augmentation(degrees=25, zoom=0.25, shift=0.12, light=0.3, mirror=plan.mirror)
        batches = Batches(
            loader=self.loader,
            rows=rows,
            seed=plan.seed,
            augmentation=changes,
            sources=np.concatenate([rows, self._rows_without_evidence]),
            margins=plan.margins,
            tile=plan.tile,
        )
        schedule = Schedule(steps=steps, learning_rate=rate)
        trainer = Trainer(self._network, self._objective, schedule, self.loader.device)
        trainer.finish(batches.shuffled(BATCH_SIZE, balance=True), "Learning the masks")
        self._trained = True

    @torch.no_grad()
    def predict(self, rows: np.ndarray) -> Tensor:
        with self.loader.device.autocast():
            return self._network(self.loader.scenes(rows).images).sigmoid().cpu()

    def _objective(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Cross-entropy, and Dice so that small evidence counts as much as large."""
        logits = self._network(batch.images)
        truth = losses.fit_masks(batch.masks, logits)
        drawn = losses.is_drawn(truth)
        known = drawn | ~batch.targets if self.loader.dataset.multilabel else drawn
        errors = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
        guess = logits.sigmoid()
        dice = 2 * (guess * truth).sum((2, 3)) / ((guess + truth).sum((2, 3)) + 1e-6)
        loss = losses.mean_where(errors.mean((2, 3)), known) + losses.mean_where(1 - dice, drawn)
        return loss, loss[None]
