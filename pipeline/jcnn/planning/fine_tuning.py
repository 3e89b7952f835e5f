"""The backbone and budget for fine-tuning, by the kind of evidence."""

from dataclasses import dataclass, replace
from typing import Any

from jcnn.config import Settings
from jcnn.networks import PAPER_NETWORKS, SMALL
from jcnn.plan import FineTuning, Size
from jcnn.planning.backbones import family_of
from jcnn.planning.evidence import LARGE, TINY, EvidenceSizes
from jcnn.planning.size import tile_for

BATCH = 32
FEWEST_EPOCHS, MOST_EPOCHS = 3, 60
GPU_BUDGET = 4  # Times the samples that two cores can afford. The batches grow with them.
GENTLE = {"degrees": 15, "zoom": 0.15, "shift": 0.06, "light": 0.25}


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """What a recipe takes where the settings say `auto`."""

    backbone: str
    learning_rate: float
    samples: int  # How many images, or tiles, training sees in all.
    batch_size: int = BATCH
    fine_tuning: FineTuning = FineTuning()  # noqa: RUF009 - it is frozen.

    def but(self, **changes: Any) -> "Defaults":
        return replace(self, fine_tuning=self.fine_tuning.model_copy(update=changes))


FROM_SCRATCH = Defaults(backbone=SMALL, learning_rate=6e-3, samples=24_000).but(augmentation=GENTLE)
# ImageNet's features already describe objects, and a light touch keeps them. Lesions and defects
# are new to it: they need more steps, which a smaller network can afford.
FOR_OBJECTS = Defaults(
    backbone="resnet50.a1_in1k",
    learning_rate=2.5e-4,
    samples=2_400,
    batch_size=8,
    fine_tuning=FineTuning(
        head_pace=2.5,
        frozen_share=0.22,
        frozen_norms=True,
        interpolation=0.4,
        smoothing=0.1,
        augmentation={"light": 0.2},
        placement={"degrees": 12, "zoom": 0.2, "shift": 0.08},
    ),
)
FOR_SPOTS = Defaults(
    backbone="resnet18.a1_in1k",
    learning_rate=1.5e-3,
    samples=16_000,
    batch_size=16,
    fine_tuning=FineTuning(
        stages=(-2, -1),  # A lesion is smaller than a cell of the last, which gives its context.
        frozen_share=0.25,
        smoothing=0.1,
        pooling="power",
        augmentation=GENTLE,
    ),
)
FOR_TINY_SPOTS = replace(FOR_SPOTS, learning_rate=2e-3, batch_size=BATCH).but(stages=(-1,))


def fine_tuning_defaults(
    settings: Settings, sizes: EvidenceSizes | None, size: Size, images: int
) -> Defaults:
    """Return the defaults for training on this many images."""
    name, train = settings.model.backbone, settings.train
    if paper := PAPER_NETWORKS.get(name):
        chosen = Defaults(
            backbone=name,
            learning_rate=paper.learning_rate,
            samples=paper.epochs * images,
            batch_size=paper.batch_size,
        ).but(augmentation={"degrees": 45, "zoom": 0.3}, schedule="paper")
    else:
        chosen = _for_evidence(settings, sizes, size)
        budget = chosen.samples * (GPU_BUDGET if _is_on_cuda(train.device) else 1)
        samples = min(max(budget, FEWEST_EPOCHS * images), MOST_EPOCHS * images)
        # Small batches only serve to give a short run enough steps; large ones run faster.
        grown = min(BATCH, chosen.batch_size * max(1, samples // chosen.samples))
        batch_size = grown if train.steps == "auto" else BATCH
        chosen = replace(chosen, samples=samples, batch_size=batch_size)
    if (pace := chosen.fine_tuning.head_pace) and train.learning_rate != "auto":
        chosen = chosen.but(head_pace=pace * min(1, train.learning_rate / chosen.learning_rate))
    return chosen.but(augmentation=chosen.fine_tuning.augmentation | {"mirror": train.mirror})


def _is_on_cuda(device: str) -> bool:
    from jcnn.device import available_devices  # PyTorch takes seconds to import.

    return device == "cuda" or (device == "auto" and "cuda" in available_devices())


def _for_evidence(settings: Settings, sizes: EvidenceSizes | None, size: Size) -> Defaults:
    name, median = settings.model.backbone, sizes.median if sizes else LARGE
    if not settings.model.has_weights:
        chosen = FROM_SCRATCH
    elif median >= LARGE:
        chosen = FOR_OBJECTS
    elif median < TINY:
        chosen = FOR_TINY_SPOTS
    elif name == "auto" or family_of(name) == "resnet":
        chosen = FOR_SPOTS
    else:  # Other families leave their inner stages unnormalised, or have no finer one.
        chosen = FOR_SPOTS.but(stages=(-1,))
    if median < TINY:
        return replace(chosen, samples=9_600).but(pooling="max", tile=tile_for(size))
    return chosen
