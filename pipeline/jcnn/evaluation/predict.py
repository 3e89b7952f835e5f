"""Classify images, read exactly as training read them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from jcnn import cluster
from jcnn.device import Device, choose_device, images_a_batch, to_unit_range
from jcnn.errors import DataError
from jcnn.intake.photos import Images, read_fitted
from jcnn.intervals import proportion
from jcnn.models.classifier import Assessment, Classifier
from jcnn.models.spec import Spec

DRIFTED = 0.3  # A share of a batch that lies beyond nine in ten of the model's own images.


@dataclass(frozen=True)
class Predictions:
    """A model's answers to a batch, on the CPU."""

    spec: Spec
    names: list[str]
    said: Assessment

    def table(self) -> pd.DataFrame:
        said, spec = self.said, self.spec
        scores = zip(spec.classes, said.probabilities.T.numpy(), strict=True)
        return pd.DataFrame(
            {
                "image": self.names,
                "label": [spec.name(answer) for answer in said.answers.numpy()],
                **{f"p_{name}": column for name, column in scores},
                "confidence": said.confidence.numpy(),
                "unfamiliar": said.unfamiliar.numpy() if spec.familiar else None,
            }
        )

    def remarks(self) -> list[str]:
        """Say how far these images lie from the training data, where that is worth saying."""
        if (familiar := self.spec.familiar) is None:
            return ["This model cannot tell unfamiliar images. One that is trained now can."]
        count, remarks = len(self.names), []
        if strange := int(self.said.unfamiliar.sum()):
            remarks.append(
                f"{strange} of {count} images are unlike the training data. They are marked "
                "`unfamiliar`, and their answers are guesses."
            )
        if (far := proportion((self.said.novelty > familiar.usual).numpy())) and far.low > DRIFTED:
            remarks.append(
                f"This batch has drifted from the training data: {far.value:.0%} of it lies "
                "farther out than nine in ten held-out images do, so the report's accuracy may not "
                "hold. To measure it, label some of these images and name them in data.external."
            )
        return remarks


def predict(
    model: Classifier,
    images: Images,
    *,
    device: str = "auto",
    on_unreadable: Callable[[DataError], None] | None = None,
) -> pd.DataFrame:
    """Return a row an image: `image`, `label`, `p_<class>`, `confidence` and `unfamiliar`.

    A multi-label answer is joined with semicolons.

    Args:
        images: One or many: files, folders, PIL images, or arrays in uint8 or in [0, 1].
        device: Where the model is moved: cuda, mps, cpu or, by default, the fastest.
        on_unreadable: Takes the error of each file that cannot be read, in place of raising it.
    """
    (chosen := choose_device(device)).place(model.eval())
    return classify(model, chosen, images, on_unreadable).table()


def classify(
    model: Classifier,
    device: Device,
    images: Images,
    on_unreadable: Callable[[DataError], None] | None = None,
    assess: Callable[[np.ndarray], Assessment] | None = None,
) -> Predictions:
    """The model must be on the device, and in eval mode. `assess` can answer in its place."""
    spec, names = model.spec, list[str]()

    def readable() -> Iterator[np.ndarray]:
        for name, pixels in read_fitted(images, spec.size, spec.grey_scale):
            if not isinstance(pixels, DataError):
                names.append(name)
                yield pixels
            elif on_unreadable:
                on_unreadable(pixels)
            else:
                raise pixels

    def batches(stream: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        while batch := list(islice(stream, images_a_batch(spec.size, device.where))):
            yield np.stack(batch)

    pixels = batches(readable())
    said = map(assess, pixels) if assess else cluster.run(assess_pixels, model, device, pixels)
    nothing = Assessment.of_nothing(len(spec.classes))
    return Predictions(spec, names, Assessment.joined([nothing, *said]))


def assess_pixels(model: Classifier, device: Device, pixels: np.ndarray) -> Assessment:
    return model.assess(*model.embed(to_unit_range(device.upload(pixels)))).cpu()
