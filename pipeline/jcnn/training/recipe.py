"""Turns every `auto` setting into a number, from the settings and the data alone.

The guided model and its plain twin share one recipe, so it never looks at estimated masks.
"""

import math
from dataclasses import dataclass, replace

from jcnn.config import Settings
from jcnn.data.augment import Augmentation
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import is_small
from jcnn.models.backbones import SMALL, architecture_of
from jcnn.models.heads import Pooling
from jcnn.models.paper import PRESETS
from jcnn.training.loop import Schedule

TINY_SPAN = 0.07  # Below this, a mean over the image would drown the evidence.
TILE = 160
BATCH = 32
FEWEST_EPOCHS, MOST_EPOCHS = 3, 60

GENTLE = Augmentation(degrees=15, zoom=0.15, shift=0.06, light=0.25)
PAPER = Augmentation(degrees=45, zoom=0.3)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    backbone: str
    learning_rate: float
    samples: int  # How many images, or tiles, training sees in all.
    batch_size: int = BATCH
    stages: tuple[int, ...] = (-1,)  # Of the backbone; the head reads these.
    head_pace: float | None = None  # The most that one step of the head may move a logit.
    smoothing: float = 0.0
    frozen_share: float = 0.0
    frozen_norms: bool = False
    pull_back: float = 0.0  # The share of its change that the backbone gives back at the end.
    augmentation: Augmentation = GENTLE
    placement: Augmentation | None = None
    pooling: Pooling = "mean"
    tile: int | None = None

    def schedule(self) -> Schedule:
        return Schedule(
            steps=math.ceil(self.samples / self.batch_size),
            learning_rate=self.learning_rate,
            style="paper" if self.backbone in PRESETS else "one-cycle",
        )


FROM_SCRATCH = Recipe(backbone=SMALL, learning_rate=6e-3, samples=24_000)
# ImageNet's features already describe objects, and a light touch keeps them. Lesions and defects
# are new to it: they need more steps, which a smaller network can afford.
FOR_OBJECTS = Recipe(
    backbone="resnet50.a1_in1k",
    learning_rate=2.5e-4,
    head_pace=5,
    samples=2_400,
    batch_size=8,
    frozen_share=0.22,
    frozen_norms=True,
    pull_back=0.4,
    smoothing=0.1,
    augmentation=Augmentation(light=0.2),
    placement=Augmentation(degrees=12, zoom=0.2, shift=0.08),
)
FOR_SPOTS = Recipe(
    backbone="resnet18.a1_in1k",
    stages=(-2, -1),  # A lesion is smaller than a cell of the last stage, which gives its context.
    learning_rate=1.5e-3,
    samples=16_000,
    batch_size=16,
    frozen_share=0.25,
    smoothing=0.1,
    pooling="power",
)
FOR_TINY_SPOTS = replace(FOR_SPOTS, stages=(-1,), learning_rate=2e-3, batch_size=BATCH)


def choose_recipe(settings: Settings, dataset: Dataset, images: int) -> Recipe:
    """Return the recipe for training on this many images."""
    name, train = settings.model.backbone, settings.train
    if name in PRESETS:
        preset = PRESETS[name]
        recipe = Recipe(
            backbone=name,
            learning_rate=preset.learning_rate,
            samples=preset.epochs * images,
            batch_size=preset.batch_size,
            augmentation=PAPER,
        )
    else:
        recipe = _recipe_for_evidence(settings, dataset)
        samples = min(max(recipe.samples, FEWEST_EPOCHS * images), MOST_EPOCHS * images)
        # Small batches only serve to give a short run enough steps; large ones run faster.
        grown = min(BATCH, recipe.batch_size * max(1, samples // recipe.samples))
        batch_size = grown if train.steps == "auto" else BATCH
        recipe = replace(recipe, samples=samples, batch_size=batch_size)
    if recipe.head_pace and train.learning_rate != "auto":
        slowing = min(1, train.learning_rate / recipe.learning_rate)
        recipe = replace(recipe, head_pace=recipe.head_pace * slowing)
    chosen = {
        "backbone": name,
        "learning_rate": train.learning_rate,
        "batch_size": train.batch_size,
        "samples": train.epochs if train.epochs == "auto" else train.epochs * images,
        "augmentation": replace(recipe.augmentation, mirror=train.mirror),
    }
    given = {key: value for key, value in chosen.items() if value != "auto"}
    recipe = replace(recipe, **given)  # type: ignore[arg-type]
    if train.steps != "auto":
        recipe = replace(recipe, samples=train.steps * recipe.batch_size)
    return recipe


def _recipe_for_evidence(settings: Settings, dataset: Dataset) -> Recipe:
    name, span = settings.model.backbone, dataset.evidence_span
    tiny = span is not None and span < TINY_SPAN
    if not settings.model.has_weights:
        recipe = FROM_SCRATCH
    elif not is_small(span):
        recipe = FOR_OBJECTS
    elif tiny:
        recipe = FOR_TINY_SPOTS
    elif name == "auto" or architecture_of(name).startswith("resnet"):
        recipe = FOR_SPOTS
    else:  # Other families leave their inner stages unnormalised, or have no finer one.
        recipe = replace(FOR_SPOTS, stages=(-1,))
    return replace(recipe, pooling="max", tile=tile_for(dataset), samples=9_600) if tiny else recipe


def tile_for(dataset: Dataset) -> int | None:
    """Return a tile's side where the canvas is so large that tiles save most of the work."""
    height, width = dataset.size
    return min(TILE, height, width) if height * width >= 3 * TILE**2 else None
