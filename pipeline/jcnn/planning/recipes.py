"""Which recipe suits the data, and the looks of those that freeze the backbone."""

import math

from jcnn.config import Recipe, Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.errors import SettingsError
from jcnn.plan import Choice, Encoder, Look, ScoredLook, SecondLook, Size, WholeLook
from jcnn.planning.backbones import DINO_BASE, DINO_SMALL, family_of
from jcnn.planning.evidence import LARGE, TINY, EvidenceSizes
from jcnn.planning.fine_tuning import Defaults
from jcnn.planning.size import grid_of

SMALLEST_OBJECT = 0.15  # In a colour photo. A grey scan's lesion can be as large.
WHOLE_PATCHES = 200  # About as many as ImageNet's transformers have.
OUTLINE_PATCHES = 230
FEWEST_KEPT, MOST_KEPT = 96, 192
PATCH = 14
FEWEST_FITTED, FITTED_A_CLASS, MOST_FITTED = 10_000, 50, 20_000  # They must fit in memory.
# Outlines are as clear at three quarters of the depth as at the end, and flaws are clearer.
OBJECT_DEPTHS, DEFECT_DEPTHS = (0.75,), (0.5, 0.75)
HEAD_DEPTHS = (0.5, 0.75, 1.0)  # The last block knows kinds of thing, and earlier ones textures.


def choose_recipe(
    settings: Settings, dataset: Dataset, sizes: EvidenceSizes | None, no_evidence: list[str]
) -> tuple[Recipe, Choice]:
    recipe, obstacle = settings.model.recipe, _obstacle_to_freezing(settings)
    if recipe == "patches" and dataset.multilabel:
        obstacle = "It needs one class an image."
    if recipe == "auto":
        recipe, reason = ("fine-tune", obstacle) if obstacle else _best(dataset, sizes, no_evidence)
    elif obstacle and recipe != "fine-tune":
        raise SettingsError(f"model.recipe cannot be {recipe}. {obstacle} Set it to auto.")
    else:
        reason = "model.recipe says so."
    return recipe, Choice(subject="Recipe", value=recipe, reason=reason)


def most_fitted(recipe: Recipe, dataset: Dataset) -> int:
    """Return how many of a large data set's images a frozen head learns from, by default."""
    if recipe == "patches":  # It needs every patch of each.
        return max(selection.DETAILED["train"], 2 * len(dataset.classes))
    return min(max(FEWEST_FITTED, FITTED_A_CLASS * len(dataset.classes)), MOST_FITTED)


def frozen_defaults(recipe: Recipe, images: int) -> Defaults:
    """The head starts out fitted, so it needs few steps. The rate is a share of its weights."""
    backbone = DINO_BASE if recipe == "two-looks" else DINO_SMALL
    return Defaults(backbone=backbone, learning_rate=0.03, samples=max(3_200, 2 * images))


def first_look(recipe: Recipe, backbone: str, size: Size) -> WholeLook:
    """Return the features on which masks are estimated."""
    if recipe == "patches":
        grid = grid_of(size, math.prod(size) // PATCH**2)
        # Not int8: the patch probe magnifies faint directions, and rounding would be among them.
        encoder = Encoder(backbone=backbone, grid=grid, depths=DEFECT_DEPTHS)
        return WholeLook(encoder=encoder)
    grid = grid_of(size, OUTLINE_PATCHES)
    return WholeLook(encoder=Encoder(backbone=backbone, grid=grid, depths=OBJECT_DEPTHS, int8=True))


def baseline_look(recipe: Recipe, backbone: str, size: Size) -> WholeLook:
    if recipe == "patches":
        grid = first_look(recipe, backbone, size).encoder.grid
        encoder = Encoder(backbone=backbone, grid=grid, depths=HEAD_DEPTHS)
        return WholeLook(encoder=encoder, merge=2, summary="peak")
    grid = grid_of(size, WHOLE_PATCHES)
    encoder = Encoder(backbone=backbone, grid=grid, depths=HEAD_DEPTHS, int8=True)
    return WholeLook(encoder=encoder, merge=2)


def guided_look(
    recipe: Recipe, backbone: str, first: WholeLook, sizes: EvidenceSizes, *, blank: bool
) -> Look:
    if recipe == "patches":
        return ScoredLook(first=first)
    # A large object must keep as many patches as it has in a look at the whole image, or more.
    kept = FEWEST_KEPT if sizes.median < 0.5 else MOST_KEPT
    side = round(math.sqrt(2.4 * kept))
    encoder = Encoder(backbone=backbone, grid=(side, side), depths=HEAD_DEPTHS, int8=True)
    return SecondLook(first=first, encoder=encoder, patches=kept, blank=blank)


def _obstacle_to_freezing(settings: Settings) -> str | None:
    model = settings.model
    if not model.has_weights:
        return "The backbone has no pretrained weights to freeze."
    for key, name in (("backbone", model.backbone), ("mask_backbone", model.mask_backbone)):
        if name != "auto" and family_of(name) != "vit":
            return f"model.{key} is not a plain vision transformer."
    return None


def _best(
    dataset: Dataset, sizes: EvidenceSizes | None, no_evidence: list[str]
) -> tuple[Recipe, str]:
    if sizes is None:
        return "two-looks", "No mask is drawn, so the images are taken to show objects."
    if sizes.upper < TINY:
        return "fine-tune", f"Flaws this small fall between a transformer's patches: {sizes}."
    if no_evidence and sizes.lower < SMALLEST_OBJECT and not dataset.multilabel:
        return "patches", f"These are defects, of which {no_evidence[0]} has none: {sizes}."
    if sizes.median >= (SMALLEST_OBJECT if sizes.in_colour else LARGE):
        return "two-looks", f"These are objects: {sizes}."
    return "fine-tune", f"These are lesions, which frozen features describe poorly: {sizes}."
