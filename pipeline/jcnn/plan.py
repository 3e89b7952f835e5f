"""The stored plan: every choice that a result depends on, with no `auto` left.

A step reads its own part of the plan and no setting. So a part's hash names the step's result,
for DVC, study cells, resuming and MLflow alike.
"""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from jcnn import files
from jcnn.config import MaskKind, Method, Recipe

Size = tuple[int, int]
Head = Literal["class-maps", "feature-maps"]
Pooling = Literal["mean", "power", "max"]
MASKS, BASELINE, GUIDED, CHOICES = "masks.json", "baseline.json", "guided.json", "choices.json"


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())


class Encoder(Record):
    """A frozen vision transformer, and how it is read."""

    backbone: str
    grid: Size  # Patches down and across.
    depths: tuple[float, ...] = (1.0,)  # The blocks that are read, as shares of the depth.
    int8: bool = False  # Whether its products may be taken in 8 bits, on a CPU that gains by it.
    model_args: dict[str, Any] = {}


class WholeLook(Record):
    """One look at the whole image."""

    kind: Literal["whole"] = "whole"
    encoder: Encoder
    merge: int = 1  # The side of the squares of patches that become one cell of a map.
    summary: Literal["class-token", "peak"] = "class-token"


class SecondLook(Record):
    """A first look that finds the object, and an enlarged one at the object alone."""

    kind: Literal["second"] = "second"
    first: WholeLook
    encoder: Encoder
    patches: int  # How many of the enlarged patches are kept.
    blank: bool  # Whether the background that is left in them is painted over.


class ScoredLook(Record):
    """One look, in which each patch gets a score for each class."""

    kind: Literal["scored"] = "scored"
    first: WholeLook


Look = WholeLook | SecondLook | ScoredLook


class Origin(Record):
    """Hashes and versions of what a step depends on besides its choices."""

    data: str
    code: str
    libraries: dict[str, str]
    weights: dict[str, str]  # Of the backbones that are read from folders.


class Step(Record):
    origin: Origin
    size: Size
    seed: int
    device: str

    @property
    def key(self) -> str:
        return files.hash_value(self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())


class MasksPlan(Step):
    """What `propagate` does.

    Attributes:
        look: The features that a probe reads. None for the segmenter.
        margins: The range of context that stays with the evidence in a swap.
        teachers: The rows whose drawn masks may be used.
        rows: The training rows that it reads besides; none where drawn masks are all it needs.
        covered: The rows that get a mask, where a large data set's others get none.
        everywhere: Whether each image is known to hold what is masked, as with evidence.
        artefacts: How the marked artefacts are found in all other images.
    """

    estimator: Literal["object-probe", "patch-probe", "segmenter"]
    backbone: str
    look: WholeLook | None
    no_evidence: list[str]
    margins: tuple[float, float]
    shortcut_patches: bool
    tile: int | None
    mirror: bool
    swap: bool
    mask_kind: MaskKind
    mask_classes: list[str] | None
    teachers: list[int]
    rows: list[int]
    covered: list[int] | None = None
    everywhere: bool = True
    artefacts: "MasksPlan | None" = None


class FineTuning(Record):
    """How a backbone is trained. `augmentation` and `placement` hold `Augmentation`'s fields."""

    stages: tuple[int, ...] = (-1,)  # Of the backbone; the head reads these.
    head_pace: float | None = None  # The most that one step of the head may move a logit.
    smoothing: float = 0.0
    frozen_share: float = 0.0
    frozen_norms: bool = False
    interpolation: float = 0.0  # The share of its change that the backbone gives back at the end.
    augmentation: dict[str, Any] = {}
    placement: dict[str, Any] | None = None
    pooling: Pooling = "mean"
    tile: int | None = None
    schedule: Literal["one-cycle", "paper"] = "one-cycle"


class Guidance(Record):
    masks: str  # The key of the masks' plan.
    method: Method
    alpha: float
    propagate: bool
    swap: bool
    loss: Literal["equations", "authors"]


class ModelPlan(Step):
    """What `train` does. The baseline has no `guidance`."""

    recipe: Recipe
    backbone: str
    pretrained: bool
    head: Head
    look: Look | None  # None where the backbone is fine-tuned.
    fine_tuning: FineTuning
    guidance: Guidance | None
    steps: int
    batch_size: int
    learning_rate: float
    balance: bool
    balance_groups: bool
    processes: int
    rows: list[int]


class Choice(Record):
    subject: str
    value: str
    reason: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.value}. {self.reason}"


class Plan(Record):
    """`guided` equals `baseline` where there is nothing to guide a model with."""

    masks: MasksPlan
    baseline: ModelPlan
    guided: ModelPlan
    choices: list[Choice]

    def save(self, folder: Path) -> None:
        """Write a file a part, so that a stage can depend on its own part alone."""
        with files.atomic(folder) as draft:
            for name, part in self.model_dump(mode="json").items():
                files.write_json(draft / f"{name}.json", part)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**{name: files.read_json(folder / f"{name}.json") for name in cls.model_fields})
