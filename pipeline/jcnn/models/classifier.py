"""The classifier, and the folder that stores it: safetensors weights and one JSON file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from jcnn import files, layout, plan
from jcnn.device import Device
from jcnn.errors import DataError
from jcnn.models import losses
from jcnn.models.backbones import Backbone, create_backbone
from jcnn.models.heads import ClassMapHead, FeatureMapHead, Output
from jcnn.models.looks import Look, create_look
from jcnn.models.paper import initialise_like_keras
from jcnn.models.token_heads import MeanHead, PeakHead
from jcnn.models.vit import FrozenViT
from jcnn.presets import PRESETS

# What formats 1 and 2 took for granted.
EARLIER_FORMATS = {"format_version": 3, "final_norm": False, "grey_scale": "full-range"}


class Check(BaseModel):
    """One point of the training curves."""

    step: int
    class_loss: float
    mask_loss: float
    val_accuracy: float
    val_brier: float


class Spec(BaseModel):
    """All but the weights that is needed to rebuild a model, feed it and trace its origin."""

    model_config = ConfigDict(protected_namespaces=())

    format_version: Literal[3] = 3
    backbone: str
    model_args: dict[str, Any] = {}
    final_norm: bool = True
    stages: tuple[int, ...] = (-1,)  # Those of the backbone that the head reads.
    look: plan.Look | None = Field(None, discriminator="kind")  # Where the backbone is frozen.
    head: plan.Head = "class-maps"
    pooling: plan.Pooling = "mean"
    classes: list[str]
    multilabel: bool = False
    no_evidence: list[str] = []
    preprocessing: Literal["fit"] = "fit"  # `jcnn.data.images.fit`, then RGB in [0, 1].
    grey_scale: Literal["full-range", "robust"] = "robust"
    size: tuple[int, int]
    thresholds: dict[str, float] = {}
    data_hash: str | None = None
    settings_hash: str | None = None  # The key of its plan.
    history: list[Check] = []
    chosen_step: int | None = None

    def name(self, answer: np.ndarray) -> str:
        """Spell out one boolean a class, joining several classes with semicolons."""
        return ";".join(self.classes[index] for index in np.flatnonzero(answer))


class Classifier(nn.Module):
    """Maps images, (batch, 3, height, width) in [0, 1], to logits and activation maps.

    Attributes:
        store: If set, gives a frozen look's tokens in its place, where no gradient is needed.
    """

    def __init__(self, spec: Spec, backbone: Backbone | Look | None = None) -> None:
        """Without a `backbone`, its weights are yet to be loaded."""
        super().__init__()
        backbone = backbone or _create_backbone(spec)
        self.backbone: nn.Module = backbone
        self.store: Callable[[Tensor], Tensor] | None = None
        if isinstance(backbone, Look):
            rebuilt: dict[str, Any] = {"look": backbone.spec, "backbone": backbone.encoder.backbone}
            self.head = _create_token_head(spec, backbone)
        else:
            rebuilt = {"backbone": backbone.architecture, "model_args": backbone.model_args}
            self.head = _create_head(spec, sum(backbone.channels))
        self.spec = spec.model_copy(update=rebuilt)
        if spec.backbone in PRESETS:
            self.apply(initialise_like_keras)

    def forward(self, images: Tensor) -> Output:
        return self.head(self.features(images))

    def features(self, images: Tensor) -> Tensor:
        """Return the head's input: a look's tokens, or stages side by side on the finest grid."""
        if self.spec.look:
            return (self.store if self.store and not images.requires_grad else self.backbone)(
                images
            )
        finest, *coarser = self.backbone(images)
        enlarged = [
            functional.interpolate(maps, finest.shape[2:], mode="bilinear") for maps in coarser
        ]
        return torch.cat([finest, *enlarged], 1) if enlarged else finest

    @torch.no_grad()
    def infer(self, images: Tensor, device: Device) -> Output:
        with device.autocast():
            return self(images)

    def answer(self, images: Tensor, device: Device) -> Tensor:
        return self.decide(self.probabilities(self.infer(images, device).logits))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.spec.multilabel else logits.softmax(1)

    def decide(self, probabilities: Tensor) -> Tensor:
        spec = self.spec
        return decide(probabilities, spec.classes, spec.thresholds, multilabel=spec.multilabel)

    def mask_loss(
        self, maps: Tensor, masks: Tensor, targets: Tensor, mean: losses.Mean = losses.mean_where
    ) -> Tensor:
        """Return the jCNN loss that goes with this model's head."""
        if self.spec.head == "class-maps":
            return losses.jcnn_c_loss(maps, masks, targets, mean=mean)
        return losses.jcnn_f_loss(maps, masks, mean=mean)

    def save(self, folder: Path) -> None:
        """Frozen weights get a file of their own, which DVC then stores once for all runs."""
        frozen = {
            f"{path}.network.{name}": value
            for path, part in self.named_modules()
            if isinstance(part, FrozenViT)
            for name, value in part.stored_weights().items()
        }
        own = {k: v.cpu().contiguous() for k, v in self.state_dict().items() if k not in frozen}
        with files.atomic(folder) as draft:
            files.write_json(draft / layout.MODEL_SPEC, self.spec.model_dump(mode="json"))
            (draft / layout.MODEL_WEIGHTS).write_bytes(save(own))
            if frozen:
                (draft / layout.FROZEN_WEIGHTS).write_bytes(save(frozen))


def decide(
    probabilities: Tensor, classes: list[str], thresholds: dict[str, float], *, multilabel: bool
) -> Tensor:
    """Return which classes are the answer, as booleans (batch, classes).

    With one label an image, a class that has a threshold comes before the others once it reaches
    it, and after them until then.
    """
    limits = probabilities.new_tensor([thresholds.get(name, 0.5) for name in classes])
    reached = probabilities >= limits
    if multilabel:
        return reached
    sought = probabilities.new_tensor([name in thresholds for name in classes])
    rank = probabilities + sought * torch.where(reached, 2, -2)
    return functional.one_hot(rank.argmax(1), len(classes)).bool()


@contextmanager
def keeping_modes(model: object) -> Iterator[list[nn.Module]]:
    """Yield a model's modules, if it has any, and then give each its train or eval mode back."""
    parts = list(model.modules()) if isinstance(model, nn.Module) else []
    modes = [part.training for part in parts]
    try:
        yield parts
    finally:
        for part, training in zip(parts, modes, strict=True):
            part.training = training


def is_right(answers: Tensor, targets: Tensor, *, multilabel: bool) -> Tensor:
    """Score each image 1 or 0 or, for multi-label data, by its share of right answers."""
    agreement = (answers == targets).float()
    return agreement.mean(-1) if multilabel else agreement.amin(-1)


def read_spec(folder: Path) -> Spec:
    path = folder / layout.MODEL_SPEC
    if not path.is_file():
        raise DataError(
            f"{folder} is not a jcnn model folder: it has no {layout.MODEL_SPEC}. "
            "Run `dvc repro` in a project to train one, or name another with --model."
        )
    try:
        stored = TypeAdapter(dict[str, Any]).validate_json(path.read_bytes())
        earlier = stored.get("format_version") in (1, 2)
        return Spec.model_validate(stored | EARLIER_FORMATS if earlier else stored)
    except ValidationError as error:
        fault = error.errors()[0]
        raise DataError(
            f"{path} cannot be read ({' '.join(map(str, fault['loc']))}: {fault['msg']}). "
            "Upgrade jcnn if a newer release wrote it; otherwise copy the model again."
        ) from None


def load_model(folder: str | Path) -> Classifier:
    """Load a model folder, such as a project's `build/guided`, on the CPU and in eval mode."""
    model = Classifier(read_spec(Path(folder)))
    names = [layout.MODEL_WEIGHTS, *([layout.FROZEN_WEIGHTS] if model.spec.look else [])]
    paths = [Path(folder, name) for name in names]
    try:
        weights = {name: value for path in paths for name, value in load_file(path).items()}
        model.load_state_dict(weights, assign=model.spec.look is not None)
    except (SafetensorError, RuntimeError, FileNotFoundError):
        raise DataError(
            f"{' or '.join(map(str, paths))} is missing, damaged or from another model. "
            "Copy the model again."
        ) from None
    return model.eval()


def _create_backbone(spec: Spec) -> Backbone | Look:
    if spec.look:
        classes = len(spec.classes)
        return create_look(spec.look, classes, multilabel=spec.multilabel, pretrained=False)
    return create_backbone(
        spec.backbone,
        pretrained=False,
        stages=spec.stages,
        model_args=spec.model_args,
        final_norm=spec.final_norm,
    )


def _create_token_head(spec: Spec, look: Look) -> nn.Module:
    if look.spec.kind == "scored":
        return PeakHead(len(spec.classes), look.grid)
    return MeanHead(look.channels, len(spec.classes), look.grid, shared=spec.head == "feature-maps")


def _create_head(spec: Spec, channels: int) -> nn.Module:
    preset = PRESETS.get(spec.backbone)
    classes = len(spec.classes)
    if spec.head == "class-maps":
        return ClassMapHead(
            channels,
            classes,
            pooling=spec.pooling,
            relu=preset is not None,
            bias=spec.multilabel,
            silent=[spec.classes.index(name) for name in spec.no_evidence],
        )
    if preset:
        maps = preset.feature_maps
        return FeatureMapHead(channels, classes, maps=maps, grid=spec.size, relu=True)
    return FeatureMapHead(channels, classes, pooling=spec.pooling)
