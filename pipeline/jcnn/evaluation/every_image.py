"""The guided model's result on every image, with how doubtful its label is."""

import numpy as np
import pandas as pd
import torch

from jcnn.data import selection
from jcnn.data.dataset import Dataset
from jcnn.evaluation.evaluate import Evaluation
from jcnn.evaluation.label_doubt import FOLDS, Judges
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Assessment, Classifier
from jcnn.training.outputs import assess_rows, outputs

MOST_TAUGHT = 10_000  # The images that the judges of labels learn from, and that are held at once.
COLUMNS = ["image", "split", "label", "answer", "confidence", "label_doubt", "suggested_label"]


def every_image(evaluation: Evaluation) -> pd.DataFrame:
    """Return what predictions.csv holds: the data set's rows in order, then any external ones."""
    model, loader = evaluation.guided.model, evaluation.loader
    dataset, device, witness = loader.dataset, loader.device, _without_labels(evaluation)
    rows, units = np.arange(len(dataset)), dataset.manifest["unit"].to_numpy()
    folds = selection.folds(units, FOLDS)
    if witness is model and model.store:  # In one go, so that the time left is that of all.
        model.store.add_pooled(dataset, rows)
    taught = selection.sample(dataset, rows, MOST_TAUGHT, even=False)
    embeddings = outputs(witness, dataset, taught, device)[1].numpy()
    judges = Judges(
        embeddings, dataset.targets[taught], folds[taught], multilabel=dataset.multilabel
    )

    def judged(rows: np.ndarray) -> pd.DataFrame:
        is_whole = len(taught) == len(dataset)
        own = embeddings if is_whole else outputs(witness, dataset, rows, device)[1].numpy()
        doubts = judges.doubt(own, dataset.targets[rows], folds[rows])
        return _table(model, dataset, rows, assess_rows(model, dataset, rows, device)[1], *doubts)

    tables = [judged(rows[at : at + MOST_TAUGHT]) for at in range(0, len(rows), MOST_TAUGHT)]
    for name, tested in evaluation.guided.external.items():
        unjudged = np.full(len(tested.targets), np.nan), np.zeros_like(tested.targets)
        rows = np.arange(len(tested.dataset))
        table = _table(model, tested.dataset, rows, tested.said, *unjudged)
        tables.append(table.assign(split=f"external:{name}"))
    return pd.concat(tables, ignore_index=True)


def _without_labels(evaluation: Evaluation) -> Classifier:
    """Return a model whose embeddings owe nothing to the labels, which it might know by heart."""
    guided, plan = evaluation.guided.model, evaluation.plan.baseline
    if look := guided.spec.look:  # A defect is lost in the mean of patches, but not in their peak.
        return evaluation.baseline.model if look.kind == "scored" else guided
    torch.manual_seed(plan.seed)
    stages = plan.fine_tuning.stages
    backbone = create_backbone(plan.backbone, pretrained=plan.pretrained, stages=stages)
    evaluation.loader.device.place(untrained := Classifier(guided.spec, backbone).eval())
    return untrained


def _table(
    model: Classifier,
    dataset: Dataset,
    rows: np.ndarray,
    said: Assessment,
    doubt: np.ndarray,
    suggested: np.ndarray,
) -> pd.DataFrame:
    label, answer, suggestion = (
        list(map(model.spec.name, classes))
        for classes in (dataset.targets[rows], said.answers.numpy(), suggested)
    )
    image, split = (dataset.manifest[name].iloc[rows].array for name in ("image", "split"))
    columns = image, split, label, answer, said.confidence.numpy(), doubt, suggestion
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
