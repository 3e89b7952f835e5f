"""The guided model's result on every image, with how doubtful its label is."""

import numpy as np
import pandas as pd
import torch

from jcnn.data.dataset import Dataset
from jcnn.evaluation.evaluate import Evaluation
from jcnn.evaluation.label_doubt import doubt_labels
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Assessment, Classifier
from jcnn.training.outputs import outputs

COLUMNS = ["image", "split", "label", "answer", "confidence", "label_doubt", "suggested_label"]


def every_image(evaluation: Evaluation) -> pd.DataFrame:
    """Return what predictions.csv holds: the data set's rows in order, then any external ones."""
    model, source = evaluation.guided.model, evaluation.source
    dataset, rows = source.dataset, np.arange(len(source.dataset))
    logits, embeddings = outputs(model, dataset, rows, source.device)
    said = model.assess(logits, embeddings).cpu()
    if (witness := _without_labels(evaluation)) is not model:
        embeddings = outputs(witness, dataset, rows, source.device)[1]
    units = dataset.manifest["unit"].to_numpy()
    doubt, suggested = doubt_labels(
        embeddings.cpu().numpy(), dataset.targets, units, multilabel=dataset.multilabel
    )
    tables = [_table(model, dataset, said, doubt, suggested)]
    for name, tested in evaluation.guided.external.items():
        unjudged = np.full(len(tested.targets), np.nan), np.zeros_like(tested.targets)
        table = _table(model, tested.dataset, tested.said, *unjudged)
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
    evaluation.source.device.place(untrained := Classifier(guided.spec, backbone).eval())
    return untrained


def _table(
    model: Classifier, dataset: Dataset, said: Assessment, doubt: np.ndarray, suggested: np.ndarray
) -> pd.DataFrame:
    label, answer, suggestion = (
        list(map(model.spec.name, classes))
        for classes in (dataset.targets, said.answers.numpy(), suggested)
    )
    image, split = dataset.manifest["image"], dataset.manifest["split"]
    columns = image, split, label, answer, said.confidence.numpy(), doubt, suggestion
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
