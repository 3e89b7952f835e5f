"""Any classifier as a module from pictures to logits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, Literal

import torch
from torch import Tensor, nn

from jcnn.adapters.preprocessing import Preprocessing
from jcnn.data.scans import GreyScale
from jcnn.device import Device, images_a_batch
from jcnn.errors import DataError
from jcnn.models.classifier import Classifier, decide
from jcnn.models.heads import Output

Scores = Literal["logits", "probabilities"]

FUNCTION = "function"
USUAL_SIZE = (224, 224)
TINY = 1e-30  # Keeps the logarithm of a probability of zero finite.
ROUNDING = 1e-2  # How far probabilities in half precision or 8 bits can be off.


@dataclass(frozen=True, kw_only=True)
class Stored:
    """A network, and what its own files say about it.

    Attributes:
        kind: The format, in words.
        preprocessing: The fields of `Preprocessing` that the files settle.
    """

    network: nn.Module
    kind: str
    classes: list[str] | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)
    output: Scores | None = None
    multilabel: bool = False
    thresholds: dict[str, float] = field(default_factory=dict)
    grey_scale: GreyScale = "robust"


class Function(nn.Module):
    """Lets a plain function stand where a module is needed."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, images: Tensor) -> Tensor:
        return logits_of(self.function(images)).to(images.device)


class AnyModel(nn.Module):
    """Maps RGB pictures of any size, (batch, 3, H, W) in [0, 1], to a logit a class.

    Attributes:
        classes: Numbers, where neither the files nor the user name them.
        origins: Where "classes", "geometry", "values" and "output" are known from. Those that are
            missing are assumed.
    """

    def __init__(
        self,
        stored: Stored,
        preprocessing: Preprocessing,
        classes: list[str],
        output: Scores,
        origins: dict[str, str],
    ) -> None:
        super().__init__()
        self.network, self.kind, self.grey_scale = stored.network, stored.kind, stored.grey_scale
        self.multilabel, self.thresholds = stored.multilabel, stored.thresholds
        self.preprocessing, self.classes = preprocessing, classes
        self.output, self.origins = output, origins

    @property
    def is_jcnn(self) -> bool:
        return isinstance(self.network, Classifier)

    def place(self, device: Device) -> None:
        """Move a model that came from files. A caller's own module stays where it is."""
        if self.is_jcnn:
            device.place(self)
        elif self.kind != FUNCTION:
            self.to(device.where)

    def forward(self, pictures: Tensor) -> Tensor | Output:
        """A jcnn model also returns its maps."""
        if self.is_jcnn:
            return self.network(self.preprocessing(pictures))
        step = images_a_batch(self.preprocessing.size or USUAL_SIZE, pictures.device)
        parts = (pictures[start : start + step] for start in range(0, len(pictures), step))
        return torch.cat([self._logits(self.preprocessing(part)) for part in parts])

    @torch.no_grad()
    def infer(self, pictures: Iterable[Tensor], device: Device) -> Tensor:
        """Return the probabilities, on the CPU, for pictures (3, H, W) of any sizes."""
        inputs, parts = (self.preprocessing(picture[None]) for picture in pictures), []
        for size, alike in groupby(inputs, key=lambda one: (one.shape[2], one.shape[3])):
            while batch := list(islice(alike, images_a_batch(size, device.where))):
                if isinstance(self.network, Classifier):  # Others may not bear half precision.
                    parts.append(self.network.infer(torch.cat(batch), device).logits)
                else:
                    parts.append(self._logits(torch.cat(batch)))
        if (logits := torch.cat(parts)).isnan().any():
            raise DataError(f"The {self.kind} answers NaN. Check its weights, --mean and --std.")
        return self.probabilities(logits).cpu()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.multilabel else logits.softmax(1)

    def decide(self, probabilities: Tensor) -> Tensor:
        return decide(probabilities, self.classes, self.thresholds, multilabel=self.multilabel)

    def description(self) -> list[str]:
        """Say how the model is read, and how each part of that is known."""
        lines = {
            "classes": f"Classes: {some_names(self.classes)}",
            "geometry": f"Images: {self.preprocessing.geometry()}",
            "values": f"Pixels: {self.preprocessing.values()}",
            "output": f"Output: {self.output}{', several labels an image' * self.multilabel}",
        }
        return [
            f"Model: {self.kind}",
            *(f"{line} ({self.origins.get(part, 'assumed')})" for part, line in lines.items()),
        ]

    def _logits(self, inputs: Tensor) -> Tensor:
        scores = scores_of(self.network, inputs)
        lone = scores.shape[1] == 1
        if self.output == "probabilities":
            if not in_unit_range(scores):
                raise DataError(
                    f"The {self.kind} gives scores outside [0, 1], so they are no probabilities. "
                    "Give --output logits."
                )
            against = (1 - scores).clamp(min=TINY).log() if lone or self.multilabel else 0
            scores = scores.clamp(min=TINY).log() - against
        if lone and len(self.classes) == 2:  # The one score is that of the second class.
            return torch.cat([-scores, scores], 1) / 2
        return scores


def scores_of(network: nn.Module, inputs: Tensor) -> Tensor:
    """Run a network where its weights are, or else on the CPU."""
    weight = next(network.parameters(), torch.zeros(0))
    return logits_of(network(inputs.to(weight).contiguous())).float().to(inputs.device)


def logits_of(output: Any) -> Tensor:
    """Return (batch, scores) from a tensor, an array, a tuple, or anything that has `logits`."""
    logits = output["logits"] if isinstance(output, dict) else getattr(output, "logits", output)
    if isinstance(logits, tuple | list) and isinstance(logits[0], Tensor):
        logits = logits[0]
    logits = logits if isinstance(logits, Tensor) else torch.as_tensor(logits)
    return logits.reshape(len(logits), -1)


def some_names(classes: Sequence[str], most: int = 8) -> str:
    """List the first classes, each by the first of its synonyms."""
    more = f" and {len(classes) - most} more" if len(classes) > most else ""
    return ", ".join(name.partition(",")[0] for name in classes[:most]) + more


def in_unit_range(scores: Tensor) -> bool:
    return not ((scores < 0) | (scores > 1 + ROUNDING)).any()
