"""Make the plan for a run."""

import math

import numpy as np

from jcnn.config import Recipe, Settings
from jcnn.data import groups, selection
from jcnn.data.dataset import Dataset
from jcnn.errors import SettingsError
from jcnn.networks import SMALL
from jcnn.plan import Choice, Guidance, MasksPlan, ModelPlan, Plan, Size
from jcnn.planning import evidence, recipes
from jcnn.planning.backbones import DINO_SMALL, family_of
from jcnn.planning.evidence import LARGE, EvidenceSizes
from jcnn.planning.fine_tuning import FOR_SPOTS, fine_tuning_defaults
from jcnn.planning.origin import origin_of
from jcnn.planning.size import choose_size, tile_for

MOST_TEACHERS = 300  # Of a large data set. A probe learns no more from further masks.
PATCH_MARGIN = 0.05  # A patch classifier reads a defect by the patches next to it.


def make_plan(settings: Settings, dataset: Dataset) -> Plan:
    sizes = evidence.measure(dataset)
    no_evidence, absence = evidence.classes_without_evidence(settings, dataset, sizes)
    recipe, why = recipes.choose_recipe(settings, dataset, sizes, no_evidence)
    size, fitted = choose_size(settings, dataset, recipe, sizes)
    baseline = _baseline(settings, dataset, recipe, sizes, size)
    masks = _masks(settings, dataset, baseline, sizes, no_evidence)
    guided = baseline
    if (masks.teachers or masks.artefacts) and settings.method != "cnn":
        guided = _guided(settings, baseline, masks, sizes)
    choices = [why, fitted, absence, *_explain(settings, baseline, masks)]
    choices += [*_explain_groups(dataset, baseline), *_explain_sample(settings, dataset, baseline)]
    return Plan(masks=masks, baseline=baseline, guided=guided, choices=choices)


def _baseline(
    settings: Settings, dataset: Dataset, recipe: Recipe, sizes: EvidenceSizes | None, size: Size
) -> ModelPlan:
    train, rows = settings.train, selection.training_rows(dataset, settings)
    if recipe == "fine-tune":
        usual = fine_tuning_defaults(settings, sizes, size, len(rows))
    else:
        if dataset.is_large and settings.data.train_size is None:
            most = recipes.most_fitted(recipe, dataset)
            rows = selection.sample(dataset, rows, most, even=train.balance)
        usual = recipes.frozen_defaults(recipe, len(selection.in_detail(dataset, "train", rows)))
    backbone = usual.backbone if settings.model.backbone == "auto" else settings.model.backbone
    batch_size = usual.batch_size if train.batch_size == "auto" else train.batch_size
    samples = usual.samples if train.epochs == "auto" else train.epochs * len(rows)
    return ModelPlan(
        origin=origin_of("jcnn.training.train", dataset, {backbone}),
        size=size,
        seed=settings.seed,
        device=train.device,
        recipe=recipe,
        backbone=backbone,
        pretrained=settings.model.has_weights,
        head="feature-maps" if settings.method == "jcnn-f" else "class-maps",
        look=None if recipe == "fine-tune" else recipes.baseline_look(recipe, backbone, size),
        fine_tuning=usual.fine_tuning,
        guidance=None,
        steps=math.ceil(samples / batch_size) if train.steps == "auto" else train.steps,
        batch_size=batch_size,
        learning_rate=usual.learning_rate if train.learning_rate == "auto" else train.learning_rate,
        balance=train.balance,
        balance_groups=train.balance_groups and groups.shared_by_classes(dataset, rows),
        processes=train.processes if recipe == "fine-tune" else 1,
        rows=rows.tolist(),
    )


def _masks(
    settings: Settings,
    dataset: Dataset,
    baseline: ModelPlan,
    sizes: EvidenceSizes | None,
    no_evidence: list[str],
) -> MasksPlan:
    recipe, size = baseline.recipe, baseline.size
    spots = sizes is not None and sizes.median < LARGE and recipe != "two-looks"
    backbone = _mask_backbone(settings, baseline, spots)
    probed = recipe != "fine-tune" or (not spots and family_of(backbone) == "vit")
    on_objects = probed and recipe != "patches"
    margins = evidence.margins(sizes) if sizes and spots else (0.0, 0.0)
    if recipe == "patches":
        margins = (PATCH_MARGIN, PATCH_MARGIN)
    teachers = selection.mask_rows(dataset, settings)
    if recipe != "fine-tune" and settings.data.mask_count is None and settings.guidance.propagate:
        teachers = _enough_teachers(dataset, teachers)
    rows = _with_masks(dataset, baseline)
    plan = MasksPlan(
        origin=origin_of("jcnn.masks.propagate", dataset, {backbone}),
        size=size,
        seed=settings.seed,
        device=settings.train.device,
        estimator="object-probe" if on_objects else "patch-probe" if probed else "segmenter",
        backbone=backbone,
        look=recipes.first_look(recipe, backbone, size) if probed else None,
        no_evidence=no_evidence,
        margins=margins,
        shortcut_patches=spots and not probed,
        tile=None if probed else tile_for(size),
        mirror=settings.train.mirror and not probed,
        swap=settings.guidance.swap and recipe == "patches",
        mask_kind=settings.data.mask_kind,
        mask_classes=settings.data.mask_classes,
        teachers=teachers.tolist(),
        rows=rows.tolist() if spots or no_evidence or recipe == "patches" else [],
        covered=_covered(dataset, rows, teachers),
    )
    return plan.model_copy(update={"artefacts": _artefacts(settings, dataset, baseline, plan)})


def _enough_teachers(dataset: Dataset, drawn: np.ndarray) -> np.ndarray:
    most = max(MOST_TEACHERS, len(dataset.classes))
    return selection.sample(dataset, drawn, most) if dataset.is_large else drawn


def _with_masks(dataset: Dataset, baseline: ModelPlan) -> np.ndarray:
    """Return the training rows that need a mask. A second look finds the others' objects itself."""
    rows = np.array(baseline.rows)
    return selection.in_detail(dataset, "train", rows) if baseline.recipe == "two-looks" else rows


def _covered(dataset: Dataset, *training: np.ndarray) -> list[int] | None:
    if not dataset.is_large:
        return None
    held_out = (selection.in_detail(dataset, split) for split in ("val", "test"))
    return np.unique(np.concatenate([*training, *held_out])).tolist()


def _artefacts(
    settings: Settings, dataset: Dataset, baseline: ModelPlan, masks: MasksPlan
) -> MasksPlan | None:
    """Artefacts are found as objects are, on the same features where a look has them."""
    rows = selection.training_rows(dataset, settings)
    if not len(teachers := rows[selection.has_drawn_mask(dataset.of_artefacts())[rows]]):
        if not settings.data.artefacts:
            return None
        raise SettingsError(
            "data.artefacts marks none of the training images, and nothing learns from the others. "
            "Mark more images, or raise data.train_size."
        )
    teachers = _enough_teachers(dataset, teachers)
    changes = {
        "estimator": "object-probe" if masks.look else "segmenter",
        "no_evidence": [],
        "margins": (0.0, 0.0),
        "shortcut_patches": False,
        "mask_kind": "exact",
        "teachers": teachers.tolist(),
        "rows": [],
        "covered": masks.covered and np.union1d(masks.covered, teachers).tolist(),
        "everywhere": False,
    }
    return masks.model_copy(update=changes)


def _mask_backbone(settings: Settings, baseline: ModelPlan, spots: bool) -> str:
    model = settings.model
    if model.mask_backbone != "auto":
        return model.mask_backbone
    if model.from_folder or baseline.recipe == "patches":  # Who brings a folder may be offline.
        return baseline.backbone
    if not model.pretrained:
        return SMALL
    return FOR_SPOTS.backbone if spots else DINO_SMALL


def _guided(
    settings: Settings, baseline: ModelPlan, masks: MasksPlan, sizes: EvidenceSizes | None
) -> ModelPlan:
    guidance = Guidance(
        masks=masks.key,
        method=settings.method,
        alpha=settings.alpha,
        **settings.guidance.model_dump(),
    )
    look = baseline.look
    if look and masks.look and masks.teachers and sizes and guidance.propagate:
        recipe, backbone = baseline.recipe, baseline.backbone
        look = recipes.guided_look(recipe, backbone, masks.look, sizes, blank=guidance.swap)
    return baseline.model_copy(update={"guidance": guidance, "look": look})


def _explain_sample(settings: Settings, dataset: Dataset, baseline: ModelPlan) -> list[Choice]:
    count, available = len(baseline.rows), len(selection.split_rows(dataset, "train"))
    if count == available or settings.data.train_size:
        return []
    reason = (
        "A head on frozen features learns from a sample, and every image is still answered. "
        "data.train_size sets another number, and model.recipe: fine-tune uses them all."
    )
    return [Choice(subject="Training images", value=f"{count:,} of {available:,}", reason=reason)]


def _explain_groups(dataset: Dataset, baseline: ModelPlan) -> list[Choice]:
    if dataset.manifest["group"].iloc[baseline.rows].nunique() < 2:
        return []
    if baseline.balance_groups:
        value, reason = "balanced", "Within each class, every group counts alike."
    else:
        value, reason = "as they come", "train.balance_groups is false, or no class has several."
    reason = " ".join([reason, *groups.unsettled(dataset, np.array(baseline.rows))])
    return [Choice(subject="Groups", value=value, reason=reason)]


def _explain(settings: Settings, baseline: ModelPlan, masks: MasksPlan) -> list[Choice]:
    given = settings.flat()

    def choice(subject: str, value: object, reason: str, *keys: str) -> Choice:
        if named := [key for key in keys if given[key] != "auto"]:
            reason = f"{named[0]} says so."
        return Choice(subject=subject, value=str(value), reason=reason)

    usual, widest = "It is the recipe's own for such data.", masks.margins[1]
    estimator = f"{masks.estimator} on {masks.backbone}"
    estimated = f"It suits the recipe, and learns from {len(masks.teachers)} drawn masks."
    budget = f"It is the recipe's own for {len(baseline.rows):,} training images."
    context = "A spot is read with its surroundings." if widest else "Objects are cut out exactly."
    return [
        choice("Backbone", baseline.backbone, usual, "model.backbone"),
        choice("Mask estimator", estimator, estimated, "model.mask_backbone"),
        choice(
            "Margin in a swap",
            " to ".join(dict.fromkeys(f"{m:.0%}" for m in masks.margins)),
            context,
        ),
        choice("Steps", baseline.steps, budget, "train.steps", "train.epochs"),
        choice("Batch size", baseline.batch_size, usual, "train.batch_size"),
        choice("Learning rate", f"{baseline.learning_rate:g}", usual, "train.learning_rate"),
    ]
