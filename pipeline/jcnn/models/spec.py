"""model.json: all but the weights that is stored of a model."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from jcnn import layout, plan
from jcnn.errors import DataError
from jcnn.models.familiarity import Familiar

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
    temperature: float = 1.0  # The head's logits are divided by it.
    thresholds: dict[str, float] = {}
    familiar: Familiar | None = None
    data_hash: str | None = None
    settings_hash: str | None = None  # The key of its plan.
    history: list[Check] = []
    chosen_step: int | None = None

    def name(self, answer: np.ndarray) -> str:
        """Spell out one boolean a class, joining several classes with semicolons."""
        return ";".join(self.classes[index] for index in np.flatnonzero(answer))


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
