"""`jcnn.fit` and the model that it returns: the stages' own steps, with no DVC project."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image

from jcnn import config, layout
from jcnn.adapters.load import open_model
from jcnn.annotations.pictures import orientation_of, turned
from jcnn.config import Settings
from jcnn.data.dataset import Dataset
from jcnn.data.images import window
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import DataError, SettingsError
from jcnn.evaluation.predict import predict
from jcnn.explain.methods import attribute
from jcnn.intake.frames import read_header
from jcnn.intake.photos import Images, OneImage, as_picture, read_fitted
from jcnn.models.classifier import Classifier
from jcnn.shortcuts.audit import Audit

Place = str | os.PathLike[str]


class Model(Classifier):
    """A `torch.nn.Module` from RGB in [0, 1] to `(logits, maps)`, which can also be asked directly.

    Attributes:
        spec: Its classes, input size and all else that model.json holds.
    """

    _fitted_on: tuple[Settings, Path] | None = None

    def predict(self, images: Images, *, device: str = "auto") -> pd.DataFrame:
        """Answer files, folders, PIL images or arrays, with the columns of `jcnn predict`."""
        return predict(self, images, device=device)

    def explain(self, image: OneImage, method: str = "a-ace", **options: Any) -> np.ndarray:
        """Return a map at the image's own size. The options are those of `jcnn.attribute`."""
        is_file = isinstance(image, str | os.PathLike)
        found = list(read_fitted(image, self.spec.size, self.spec.grey_scale))
        if len(found) != 1 or (is_file and Path(str(image)).is_dir()):
            raise DataError("explain takes one image. `jcnn explain` takes folders and volumes.")
        name, pixels = found[0]
        if isinstance(pixels, DataError):
            raise pixels
        if is_file:
            own = read_header(Path(name)).size
        else:
            own = turned((stored := as_picture(image)).size[::-1], orientation_of(stored))
        (device := choose_device()).place(self)
        picture = to_unit_range(device.upload(pixels[None, *window(own, self.spec.size)].copy()))
        heat = Image.fromarray(attribute(open_model(self), picture[0], method, **options))
        return np.array(heat.resize(own[::-1], Image.Resampling.BILINEAR))

    def audit(self, images: Place | torch.Tensor | None = None, **options: Any) -> Audit:
        """Test it for shortcuts: as `jcnn.audit` does or, after `fit`, on its held-out images."""
        from jcnn.evaluation import model_audit, python_audit
        from jcnn.shortcuts.scan.sources import scan_dataset

        if images is not None:
            folder = images if isinstance(images, torch.Tensor) else Path(images)
            return python_audit.audit(self, folder, **options)
        if self._fitted_on is None or options:
            raise DataError("Name the images to audit on, as in model.audit('photos').")
        settings, home = self._fitted_on
        if not (home / layout.SCAN).exists():
            dataset = Dataset(home / layout.DATASET, home / layout.CACHE)
            scan_dataset(settings, dataset).save(home / layout.SCAN)
        return model_audit.on_project(open_model(self), home, settings)

    @classmethod
    def fitted(cls, settings: Settings, home: Path) -> Self:
        model = cls.load(home / layout.GUIDED)
        model._fitted_on = settings, home
        return model


def load_model(folder: Place) -> Model:
    """Load a model folder, such as a project's `build/guided`, on the CPU and in eval mode."""
    return Model.load(Path(folder))


def fit(
    images: Place,
    annotations: Place | Sequence[Place] | None = None,
    labels: Place | Sequence[Place] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    cache: Place | None = None,
) -> Model:
    """Train a guided model, as `dvc repro` would. Your files are read in place and never changed.

    Example:
        >>> model = jcnn.fit("photos", annotations="masks", settings={"alpha": 1.5})
        >>> model.predict("new-photos")

    Args:
        images, annotations, labels: As for `jcnn init`.
        settings: Those of params.yaml, nested or by dotted key.
        cache: A folder that keeps decoded images and frozen features for the next call.
    """
    given = {
        "data.images": str(Path(images).expanduser().resolve()),
        "data.annotations": _paths(annotations),
        "data.labels": _paths(labels) or None,
        "model.pretrained": True,
    }
    chosen = config.load(overrides=given | dict(config.flatten(settings or {})))
    if chosen.train.processes > 1 or chosen.data.external:
        raise SettingsError("train.processes and data.external need a project. Run `jcnn init`.")
    home = Path(tempfile.mkdtemp(prefix="jcnn-"))
    try:
        if cache:
            (kept := Path(cache).resolve()).mkdir(parents=True, exist_ok=True)
            (home / layout.CACHE).parent.mkdir()
            (home / layout.CACHE).symlink_to(kept)
        _run_steps(chosen, home)
        model = Model.fitted(chosen, home)
    except BaseException:
        shutil.rmtree(home)
        raise
    weakref.finalize(model, shutil.rmtree, home, ignore_errors=True)
    return model


def _paths(given: Place | Sequence[Place] | None) -> list[str]:
    return list(map(str, [given] if isinstance(given, str | os.PathLike) else given or []))


def _run_steps(settings: Settings, home: Path) -> None:
    # These take seconds to import, which `load_model` need not spend.
    from jcnn.intake import account, output, problems
    from jcnn.intake.convert import convert
    from jcnn.masks.propagate import propagate
    from jcnn.planning import cost
    from jcnn.planning.make import make_plan
    from jcnn.project.stamp import check_backbones
    from jcnn.training.calibrate import calibrate
    from jcnn.training.train import train
    from jcnn.validation import suite

    check_backbones(settings)
    folder, trained = home / layout.DATASET, home / layout.TRAINED
    convert(settings, folder, home / layout.CACHE, home / "splits.csv")
    print(account.as_text(output.read_account(folder)))
    found = suite.check(folder)
    if any(problem.cause.stops for problem in found):
        raise DataError(f"Training on this data would be wrong.\n{problems.describe(found)}")
    dataset = Dataset(folder, home / layout.CACHE)
    plan = make_plan(settings, dataset)
    print(problems.describe(found), *plan.choices, sep="\n", flush=True)
    if dataset.is_large:  # Timing the networks takes seconds, which a short run is spared.
        cost.announce(plan.model_copy(update={"baseline": plan.guided}), dataset)
    evidence = propagate(plan.masks, dataset)
    evidence.save(home / layout.MASKS)
    print(*evidence.summary.sentences(), sep="\n", flush=True)
    train(plan.guided, dataset, evidence).save(trained)
    no_evidence, recall = plan.masks.no_evidence, settings.train.recall
    calibrate(trained, home / layout.GUIDED, dataset, plan.guided, no_evidence, recall)
