"""Find context that tells the class by itself, so that a swap's margin never keeps it.

A network that sees only a small patch and its place is trained to name the image's class from
patches outside the evidence. Anatomy rarely lets it be sure. A scanner's mark, a frame or a tint
does.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jcnn.data.batches import Batch, Batches
from jcnn.data.loader import Loader
from jcnn.data.selection import strata
from jcnn.device import images_a_batch
from jcnn.models import losses
from jcnn.training.loop import Schedule, Trainer

STEPS = 500
SURE = 0.9
VOTE_WEIGHT, VOTE_SHARPNESS = 0.05, 5
WIDTH = 48


class PatchClassifier(nn.Module):
    """Gives class logits for every 8 pixels, each from a window of 14."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.look = nn.Sequential(
            nn.Conv2d(3, 24, 6, stride=4, padding=1),
            nn.BatchNorm2d(24),
            nn.ReLU(),
            nn.Conv2d(24, WIDTH, 3, stride=2, padding=1),
            nn.BatchNorm2d(WIDTH),
        )
        self.locate = nn.Conv2d(2, WIDTH, 1)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1), nn.ReLU(), nn.Conv2d(WIDTH, classes, 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        features = self.look(images)
        axes = [torch.linspace(-2, 2, count, device=images.device) for count in features.shape[2:]]
        places = torch.stack(torch.meshgrid(*axes, indexing="ij"))[None]
        return self.head(features + self.locate(places)).float()


def mark_shortcut_patches(loader: Loader, training_rows: np.ndarray, seed: int) -> None:
    """Learn from the training rows, and mark every covered row of `loader.evidence`."""
    dataset = loader.dataset
    kinds = torch.from_numpy(np.unique(dataset.targets, axis=0)).to(loader.device.where)
    if len(np.unique(strata(dataset.targets)[training_rows])) < 2:
        return
    network, rng = PatchClassifier(len(kinds)), np.random.default_rng(seed)

    def objective(batch: Batch) -> tuple[Tensor, Tensor]:
        shift = rng.integers(-4, 4, 2).tolist()  # Or it learns a small set's patches by heart.
        logits = network(batch.images.roll(shift, (2, 3)))
        kind = (batch.targets[:, None] == kinds).all(2)[..., None, None]
        errors = -(logits.log_softmax(1) * kind).sum(1, keepdim=True)
        context = _context(batch.masks.roll(shift, (2, 3)), logits)
        # Most patches say nothing, and their noise would bury a small mark. Each class's surest
        # patch must also name the class, which leads straight to the mark.
        surest = torch.where(context, logits.log_softmax(1), -10).amax((2, 3))
        vote = functional.cross_entropy(VOTE_SHARPNESS * surest.exp(), kind[..., 0, 0].float())
        loss = losses.mean_where(errors, context) + VOTE_WEIGHT * vote
        return loss, loss[None]

    batches = Batches(loader=loader, rows=training_rows, seed=seed)
    stream = batches.shuffled(max(8, images_a_batch(dataset.size)), balance=True)
    trainer = Trainer(network, objective, Schedule(steps=STEPS, learning_rate=1e-2), loader.device)
    trainer.finish(stream, "Looking for shortcut patches")

    for rows in loader.chunks(np.flatnonzero(loader.evidence.covered)):
        scenes = loader.scenes(rows)
        with torch.no_grad(), loader.device.autocast():
            sure = network(scenes.images).softmax(1).amax(1, keepdim=True) > SURE
        context = _context(scenes.evidence, sure)
        # Patches that touch the evidence cannot be asked, and follow their neighbours.
        nearby = [
            functional.avg_pool2d(cells.float(), 5, 1, 2) for cells in (sure & context, context)
        ]
        marks = torch.where(context, sure, nearby[0] > nearby[1] / 2)
        grown = functional.interpolate(_grow(marks), dataset.size, mode="bilinear") > 0.5
        loader.evidence.add_shortcut_patches(rows, grown.cpu().numpy())


def _context(evidence: Tensor, cells: Tensor) -> Tensor:
    """Return the cells whose patch holds no evidence."""
    return _grow(losses.fit_masks(evidence, cells).amax(1, keepdim=True)) == 0


def _grow(cells: Tensor) -> Tensor:
    return functional.max_pool2d(cells.float(), 3, 1, 1)
