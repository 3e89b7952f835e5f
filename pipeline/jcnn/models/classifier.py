"""The classifier, and the folder that stores it: safetensors weights and one JSON file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from jcnn import files, layout
from jcnn.device import Device
from jcnn.errors import DataError
from jcnn.models import losses
from jcnn.models.backbones import Backbone, create_backbone
from jcnn.models.familiarity import Familiarity
from jcnn.models.heads import ClassMapHead, FeatureMapHead, Output
from jcnn.models.looks import Look, ScoredLook, create_look
from jcnn.models.paper import initialise_like_keras
from jcnn.models.spec import Spec, read_spec
from jcnn.models.token_heads import MeanHead, PeakHead
from jcnn.models.vit import FrozenViT
from jcnn.networks import PAPER_NETWORKS


class Assessment(NamedTuple):
    """All that a model says of a batch. One that was never calibrated has a novelty of NaN."""

    probabilities: Tensor
    answers: Tensor
    confidence: Tensor
    unfamiliar: Tensor
    novelty: Tensor

    @classmethod
    def of_nothing(cls, classes: int) -> Self:
        table, column = torch.zeros(0, classes), torch.zeros(0)
        return cls(table, table.bool(), column, column.bool(), column)

    @classmethod
    def joined(cls, batches: Iterable[Self]) -> Self:
        return cls(*map(torch.cat, zip(*batches, strict=True)))

    def cpu(self) -> "Assessment":
        return Assessment(*(part.cpu() for part in self))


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
        self.store: Any = None
        if isinstance(backbone, Look):
            rebuilt: dict[str, Any] = {"look": backbone.spec, "backbone": backbone.encoder.backbone}
            self.head = _create_token_head(spec, backbone)
        else:
            rebuilt = {"backbone": backbone.architecture, "model_args": backbone.model_args}
            self.head = _create_head(spec, sum(backbone.channels))
        self.spec = spec.model_copy(update=rebuilt)
        known = spec.familiar
        self.familiarity = Familiarity(known.length, known.directions) if known else None
        if spec.backbone in PAPER_NETWORKS:
            self.apply(initialise_like_keras)

    def forward(self, images: Tensor) -> Output:
        return self.read(self.features(images))

    def read(self, features: Tensor) -> Output:
        logits, maps = self.head(features)
        return Output(logits / self.spec.temperature, maps)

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

    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and a vector an image that describes what the head saw."""
        look = self.backbone
        if isinstance(look, ScoredLook):  # Its own tokens hold nothing but class scores.
            first = (self.store.first if self.store else look.first)(images)
            return self.read(look(images, first)).logits, first[:, 1:].float().mean(1)
        features = self.features(images)
        embeddings = features[:, 0] if self.spec.look else features.mean((2, 3))
        return self.read(features).logits, embeddings.float()

    @torch.no_grad()
    def embed_pooled(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """As `embed`, from the summary and the mean of the cells that the feature store keeps."""
        assert isinstance(self.head, MeanHead)
        logits = self.head.pool(pooled[:, 0], self.head.project(pooled[:, 1:]).mT)
        return logits / self.spec.temperature, pooled[:, 0]

    def assess(self, logits: Tensor, embeddings: Tensor) -> Assessment:
        """Confidence is the answer's probability or, with several labels, the least sure one's."""
        probabilities = self.probabilities(logits)
        answers = self.decide(probabilities)
        if self.spec.multilabel:
            confidence = torch.where(answers, probabilities, 1 - probabilities).amin(1)
        else:
            confidence = (probabilities * answers).sum(1)
        novelty = self.familiarity(embeddings) if self.familiarity else confidence * torch.nan
        limit = self.spec.familiar.limit if self.spec.familiar else torch.inf
        return Assessment(probabilities, answers, confidence, novelty > limit, novelty)

    @torch.no_grad()
    def infer(self, images: Tensor, device: Device) -> Output:
        with device.autocast():
            return self(images)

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

    def save(self, folder: str | Path) -> None:
        """Frozen weights get a file of their own, which DVC then stores once for all runs."""
        frozen = {
            f"{path}.network.{name}": value
            for path, part in self.named_modules()
            if isinstance(part, FrozenViT)
            for name, value in part.stored_weights().items()
        }
        own = {k: v.cpu().contiguous() for k, v in self.state_dict().items() if k not in frozen}
        own = {name: value for name, value in own.items() if not name.startswith("familiarity.")}
        check_destination(Path(folder))
        with files.atomic(Path(folder)) as draft:
            self.save_calibration(draft)
            (draft / layout.MODEL_WEIGHTS).write_bytes(save(own))
            if frozen:
                (draft / layout.FROZEN_WEIGHTS).write_bytes(save(frozen))

    def save_calibration(self, folder: Path) -> None:
        """Write all but the trained weights, whose files name a model however it is calibrated."""
        files.write_json(folder / layout.MODEL_SPEC, self.spec.model_dump(mode="json"))
        if self.familiarity:
            state = self.familiarity.state_dict(prefix="familiarity.").items()
            weights = {name: value.cpu().contiguous() for name, value in state}
            (folder / layout.FAMILIARITY).write_bytes(save(weights))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Load a model folder, on the CPU and in eval mode."""
        model = cls(spec := read_spec(Path(folder)))
        extras = {layout.FROZEN_WEIGHTS: spec.look, layout.FAMILIARITY: spec.familiar}
        paths = [Path(folder, name) for name in (layout.MODEL_WEIGHTS, *filter(extras.get, extras))]
        try:
            weights = {name: value for path in paths for name, value in load_file(path).items()}
            model.load_state_dict(weights, assign=spec.look is not None)
        except (SafetensorError, RuntimeError, FileNotFoundError):
            raise DataError(
                f"{' or '.join(map(str, paths))} is missing, damaged or from another model. "
                "Copy the model again."
            ) from None
        return model.eval()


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


def check_destination(folder: Path) -> None:
    """Raise unless a model may be written there: it replaces nothing but another model."""
    own = {layout.MODEL_SPEC, layout.MODEL_WEIGHTS, layout.FROZEN_WEIGHTS, layout.FAMILIARITY}
    if folder.exists() and not (folder.is_dir() and {one.name for one in folder.iterdir()} <= own):
        raise DataError(f"{folder} holds something else than a model. Name another folder.")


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
    paper = PAPER_NETWORKS.get(spec.backbone)
    classes = len(spec.classes)
    if spec.head == "class-maps":
        return ClassMapHead(
            channels,
            classes,
            pooling=spec.pooling,
            relu=paper is not None,
            bias=spec.multilabel,
            no_evidence=[spec.classes.index(name) for name in spec.no_evidence],
        )
    if paper:
        maps = paper.feature_maps
        return FeatureMapHead(channels, classes, maps=maps, grid=spec.size, relu=True)
    return FeatureMapHead(channels, classes, pooling=spec.pooling)
