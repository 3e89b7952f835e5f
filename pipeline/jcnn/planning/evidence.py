"""What the drawn masks say about the evidence: its size, and which classes have none."""

import re
from dataclasses import dataclass

import numpy as np

from jcnn.config import Settings
from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.errors import SettingsError
from jcnn.plan import Choice

LARGE = 0.25  # Evidence of this size is an object, not a spot on one.
TINY = 0.07  # Below this, a mean over the image would drown the evidence.
COLOUR_LEVELS = 4  # A mean spread between the channels that JPEG noise on a grey scan stays under.
COLOUR_SAMPLE = 32
# Not "non small cell" or "no cap", which name what is there.
_ABSENCE = re.compile(
    r"ok|good|pass(ed)?|healthy|normal|negative|none|no|clean|intact|(\w+ )?free"
    r"|(no|non|not|without) ?(anomal|crack|damag|defect|disease|fault|finding|flaw|lesion|tumo)\w*"
)


@dataclass(frozen=True)
class EvidenceSizes:
    """A mask's size is the square root of its share of the image. These are the quartiles."""

    lower: float
    median: float
    upper: float
    in_colour: bool

    def __str__(self) -> str:
        return f"the drawn evidence spans {self.median:.0%} of an image's side (median)"


def measure(dataset: Dataset) -> EvidenceSizes | None:
    """Use all drawn training masks, so that cells which take fewer still share one recipe."""
    drawn = dataset.manifest.query("split == 'train' and mask_share > 0").sort_values("key")
    if drawn.empty:
        return None
    lower, median, upper = np.quantile(np.sqrt(drawn["mask_share"]), (0.25, 0.5, 0.75)).tolist()
    spread = np.ptp(dataset.images(drawn.index[:COLOUR_SAMPLE].tolist()), axis=3).mean((1, 2))
    return EvidenceSizes(lower, median, upper, bool(np.median(spread) > COLOUR_LEVELS))


def classes_without_evidence(
    settings: Settings, dataset: Dataset, sizes: EvidenceSizes | None
) -> tuple[list[str], Choice]:
    """Return the classes that have nothing to draw, or ask where the data leaves it open.

    Their whole images are backgrounds, so a wrong guess pastes real lesions under every label.
    """
    known = list(dataset.no_evidence)

    def chosen(names: list[str], reason: str) -> tuple[list[str], Choice]:
        value = ", ".join(names) or "none"
        return names, Choice(subject="Classes without evidence", value=value, reason=reason)

    if settings.data.no_evidence != "auto":
        return chosen(known, "data.no_evidence says so.")
    if known:
        return chosen(known, "All their annotations are empty.")
    undrawn = selection.undrawn_classes(dataset, selection.drawn_training_rows(dataset))
    if not undrawn or not sizes or sizes.lower >= LARGE or dataset.multilabel:
        return chosen([], "No annotation says that a class has nothing to draw.")
    words = {name: re.sub(r"[\W_]+", " ", name).strip().lower() for name in undrawn}
    if named := [name for name in undrawn if _ABSENCE.fullmatch(words[name])]:
        return chosen(
            named,
            "Spots are drawn on other classes and none here, and the name says that there are "
            "none. If that is wrong, set data.no_evidence to [].",
        )
    if len(undrawn) > 1:
        return chosen([], f"{len(undrawn)} classes lack masks, so that says nothing about them.")
    raise SettingsError(
        f"Every class but {undrawn[0]} has masks, and the model depends on why. In params.yaml:\n"
        f"  data.no_evidence: [{undrawn[0]!r}]  if its images hold nothing to draw\n"
        f"  data.no_evidence: []  if they hold evidence that is not drawn yet; better, draw some"
    )


def margins(sizes: EvidenceSizes) -> tuple[float, float]:
    """Return how much context stays with a spot in a swap, as shares of the side.

    A lesion means little without its surroundings, and its estimated mask may lie beside it.
    """
    return min(0.75 * sizes.median, 0.1), min(3 * sizes.median, 0.4)
