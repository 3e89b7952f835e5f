"""From clicks and boxes to an object's outline, by SAM 2 (Ravi et al. 2024)."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.nn import functional

from jcnn.annotations.shapes import Size
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import JcnnError

SIDE = 1024
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MOST_KEPT = 12  # Encoded images, of 16 MB each.
MOST_CLICKS = 200


class Prompt(BaseModel):
    """Places are shares of the width and height. A point's third value says whether it is in."""

    model_config = ConfigDict(allow_inf_nan=False)

    points: Annotated[list[tuple[float, float, bool]], Field(max_length=MOST_CLICKS)] = []
    box: tuple[float, float, float, float] | None = None


class Selector:
    """Loads the network and encodes images in one background thread, so a click only decodes."""

    def __init__(self, name: str, importing: Lock) -> None:
        self._device, self._worker = choose_device(), ThreadPoolExecutor(1)
        self._network = self._worker.submit(self._load, name, importing)
        self._encoded: OrderedDict[Hashable, Future[list[Tensor]]] = OrderedDict()
        self._lock = Lock()

    @property
    def fault(self) -> str | None:
        """Why clicks cannot select, once that is known."""
        error = self._network.exception() if self._network.done() else None
        return str(error) if error else None

    @property
    def is_settled(self) -> bool:
        return self._network.done()

    def prepare(self, pictures: dict[Hashable, Callable[[], np.ndarray]]) -> None:
        """Encode these in order, and give up any other that still waits."""
        with self._lock:
            for key, waiting in list(self._encoded.items()):
                if waiting.cancel():
                    del self._encoded[key]
            for key, read in pictures.items():
                self._encoding(key, read)

    def select(
        self,
        key: Hashable,
        read: Callable[[], np.ndarray],
        prompt: Prompt,
        size: Size,
        hint: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return a boolean mask of this size.

        Args:
            hint: A rough mask, which tells whether a lone click means a part or the whole.
        """
        network, embeddings = self._network.result(), self._wait_for(key, read)
        place, inputs = self._device.where, dict[str, Tensor]()
        if prompt.points:
            points = torch.tensor([[prompt.points]], device=place)
            inputs |= {
                "input_points": SIDE * points[..., :2],
                "input_labels": points[..., 2].long(),
            }
        if prompt.box:
            inputs["input_boxes"] = SIDE * torch.tensor([[prompt.box]], device=place)
        is_vague = len(prompt.points) == 1 and not prompt.box
        with torch.no_grad(), self._device.autocast():
            said = network(image_embeddings=embeddings, multimask_output=is_vague, **inputs)
        logits, worth = said.pred_masks[0].float().cpu(), said.iou_scores[0, 0].float().cpu()
        if hint is not None:
            rough = functional.interpolate(torch.tensor(hint)[None, None].float(), logits.shape[2:])
            shared, united = (logits > 0) & (rough > 0), (logits > 0) | (rough > 0)
            worth += (shared.sum((2, 3)) / united.sum((2, 3)).clamp(min=1))[0]
        best = logits[:, [int(worth.argmax())]]
        return (functional.interpolate(best, size, mode="bilinear")[0, 0] > 0).numpy()

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _wait_for(self, key: Hashable, read: Callable[[], np.ndarray]) -> list[Tensor]:
        while True:  # Another tab's `prepare` may give it up meanwhile.
            with self._lock:
                encoding = self._encoding(key, read)
            with suppress(CancelledError):
                return encoding.result()

    def _encoding(self, key: Hashable, read: Callable[[], np.ndarray]) -> Future[list[Tensor]]:
        if key not in self._encoded:
            self._encoded[key] = self._worker.submit(self._encode, read)
        self._encoded.move_to_end(key)
        while len(self._encoded) > MOST_KEPT:
            self._encoded.popitem(last=False)
        return self._encoded[key]

    def _load(self, name: str, importing: Lock) -> Any:
        try:
            with importing:
                import transformers
                from transformers import Sam2Model
        except ModuleNotFoundError:
            raise JcnnError(
                "Click to select needs jcnn's `sam` extra. The other tools work."
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            network = Sam2Model.from_pretrained(name, use_safetensors=True)
        except (OSError, ValueError):
            raise JcnnError(
                f"Click to select needs the weights {name}, which could not be loaded. Go online, "
                "or name a folder with --sam. The other tools work."
            ) from None
        return network.to(self._device.where).eval()

    @torch.no_grad()
    def _encode(self, read: Callable[[], np.ndarray]) -> list[Tensor]:
        network, image = self._network.result(), to_unit_range(self._device.upload(read()[None]))
        image = functional.interpolate(image, (SIDE, SIDE), mode="bilinear", antialias=True)
        mean, std = (image.new_tensor(values).view(3, 1, 1) for values in (MEAN, STD))
        with self._device.autocast():
            return network.get_image_embeddings((image - mean) / std)
