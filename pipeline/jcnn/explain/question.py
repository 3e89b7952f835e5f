"""What every method explains: one class of one model, against the others or against one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from jcnn.adapters.classes import matching
from jcnn.adapters.model import AnyModel, logits_of
from jcnn.device import capacity
from jcnn.errors import DataError, SettingsError, suggest
from jcnn.models.classifier import Classifier, keeping_modes

PIXELS_A_PASS = 8 * 160 * 160  # Larger batches leave a CPU's cache, and run no faster.


@dataclass(frozen=True, kw_only=True)
class Question:
    """Why does `model` answer `target`?

    Attributes:
        versus: The one class to tell it from, or None for all others.
        span: The lowest and highest value that a pixel can have.
    """

    model: nn.Module
    target: int = 0
    versus: int | None = None
    multilabel: bool = False
    span: tuple[float, float] = (0.0, 1.0)

    @property
    def grey(self) -> float:
        """The value that stands for "absent" in the methods that need one."""
        return sum(self.span) / 2

    def run(self, images: Tensor) -> Any:
        return self.model(images.contiguous())

    def logits(self, images: Tensor) -> Tensor:
        return logits_of(self.run(images))

    def contrasts(self, images: Tensor) -> Tensor:
        """Return (batch, rivals): by how much the target's logit leads each of its rivals."""
        logits = self.logits(images)
        own = logits[:, [self.target]]
        if self.versus is not None:
            return own - logits[:, [self.versus]]
        if self.multilabel:
            return own
        return own - logits[:, [c for c in range(logits.shape[1]) if c != self.target]]

    def log_odds(self, images: Tensor) -> Tensor:
        """Return (batch,). Its sigmoid is the target's probability."""
        return log_odds_of(self.contrasts(images))

    def need_gradients(self, image: Tensor, what: str, instead: str) -> None:
        """Refuse a model that runs outside PyTorch, such as an ONNX file."""
        try:
            with torch.enable_grad():
                if self.logits(image[None].clone().requires_grad_()).requires_grad:
                    return
        except RuntimeError as error:
            if "requires grad" not in str(error):  # What `Tensor.numpy` says.
                raise
        raise SettingsError(
            f"{what} needs the model's gradients, and this one has none, as it runs outside "
            f"PyTorch. Use {instead}."
        )


def log_odds_of(contrasts: Tensor) -> Tensor:
    return -(-contrasts).logsumexp(-1)


def images_a_pass(images: Tensor) -> int:
    pixels = PIXELS_A_PASS * capacity(images.device)
    return max(1, pixels // (images.shape[-2] * images.shape[-1]))


@contextmanager
def asking(
    model: nn.Module,
    images: Tensor,
    target: int | str | None = None,
    versus: int | str | None = None,
    *,
    multilabel: bool = False,
    span: tuple[float, float] | None = None,
) -> Iterator[Question]:
    """Yield the question with the model in eval mode, then give each module its mode back.

    Args:
        images: (n, channels, H, W). Without a `target`, their answer is explained.
        span: By default [0, 1], or the images' own range if they leave it.
    """
    if images.ndim != 4 or not images.numel() or not images.is_floating_point():
        raise DataError(
            f"An image must be a float tensor (channels, height, width), but this is "
            f"{images.dtype}, {tuple(images.shape[1:])}. Prepare it as the model expects."
        )
    low, high = float(images.min()), float(images.max())
    span = span or ((0.0, 1.0) if low >= 0 and high <= 1 else (low, high))
    question = Question(model=model, span=span)
    with keeping_modes(model):
        model.eval()
        with torch.no_grad():
            logits = torch.cat([*map(question.logits, images.split(images_a_pass(images)))])
        names = [str(index) for index in range(logits.shape[1])]
        preference = logits.float().mean(0)
        if isinstance(model, Classifier | AnyModel):
            facts = model.spec if isinstance(model, Classifier) else model
            names, multilabel = facts.classes, multilabel or facts.multilabel
            probabilities = model.probabilities(logits).mean(0, keepdim=True)
            preference = (probabilities + model.decide(probabilities))[0]
        rival = None if versus is None else class_index(versus, names)
        if rival is not None:
            preference[rival] = -torch.inf
        chosen = int(preference.argmax()) if target is None else class_index(target, names)
        if chosen == rival:
            raise SettingsError(f"{names[chosen]} cannot be told from itself. Name two classes.")
        yield replace(
            question, target=chosen, versus=rival, multilabel=multilabel or len(names) == 1
        )


def class_index(wanted: int | str, names: list[str]) -> int:
    if isinstance(wanted, str) and len(found := matching(names, [wanted]).nonzero()[0]):
        return int(found[0])
    if not isinstance(wanted, str) and 0 <= wanted < len(names):
        return int(wanted)
    known = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    raise SettingsError(
        f"The model has no class {wanted}. It knows {known}.{suggest(str(wanted), names)}"
    )
