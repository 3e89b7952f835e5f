"""Any classifier as a module from pictures to logits."""

from collections.abc import Callable
from dataclasses import dataclass, field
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

    def forward(self, pictures: Tensor) -> Tensor | Output:
        """A jcnn model also returns its maps."""
        if self.is_jcnn:
            return self.network(self.preprocessing(pictures))
        parts = pictures.split(images_a_batch(self.preprocessing.size or (224, 224)))
        scores = [logits_of(self.network(self.preprocessing(part))) for part in parts]
        return self._as_logits(torch.cat(scores).float())

    @torch.no_grad()
    def infer(self, pictures: Tensor, device: Device) -> Tensor:
        """Return probabilities, on the CPU. Only jcnn's models are known to bear half precision."""
        if isinstance(self.network, Classifier):
            logits = self.network.infer(self.preprocessing(pictures), device).logits
        else:
            logits = self(pictures)
        if logits.isnan().any():
            raise DataError(f"The {self.kind} answers NaN. Check its weights, --mean and --std.")
        return self.probabilities(logits).cpu()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.multilabel else logits.softmax(1)

    def decide(self, probabilities: Tensor) -> Tensor:
        return decide(probabilities, self.classes, self.thresholds, multilabel=self.multilabel)

    def description(self) -> list[str]:
        """Say how the model is read, and how each part of that is known."""
        shown = ", ".join(self.classes[:8])
        more = f" and {len(self.classes) - 8} more" if len(self.classes) > 8 else ""
        lines = {
            "classes": f"Classes: {shown}{more}",
            "geometry": f"Images: {self.preprocessing.geometry()}",
            "values": f"Pixels: {self.preprocessing.values()}",
            "output": f"Output: {self.output}{', several labels an image' * self.multilabel}",
        }
        return [
            f"Model: {self.kind}",
            *(f"{line} ({self.origins.get(part, 'assumed')})" for part, line in lines.items()),
        ]

    def _as_logits(self, scores: Tensor) -> Tensor:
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


def logits_of(output: Any) -> Tensor:
    """Return (batch, scores) from a tensor, an array, a tuple, or anything that has `logits`."""
    logits = output["logits"] if isinstance(output, dict) else getattr(output, "logits", output)
    if isinstance(logits, tuple | list) and isinstance(logits[0], Tensor):
        logits = logits[0]
    logits = logits if isinstance(logits, Tensor) else torch.as_tensor(logits)
    return logits.reshape(len(logits), -1)


def in_unit_range(scores: Tensor) -> bool:
    return not ((scores < -ROUNDING) | (scores > 1 + ROUNDING)).any()
