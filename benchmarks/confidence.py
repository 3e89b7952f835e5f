"""Calibration, unfamiliar images, drift and label doubt, for the shortcut benchmark's models.

    python -m benchmarks.confidence WORK waterbirds pets

WORK holds projects that `benchmarks.shortcuts` trained. Where cleanlab is installed, it ranks the
same flipped labels from the same features.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

import jcnn
from benchmarks.cases import SHARED
from jcnn import layout
from jcnn.data.dataset import Dataset
from jcnn.data.features import use_store
from jcnn.data.selection import folds
from jcnn.device import choose_device, keep_freed_memory
from jcnn.evaluation.label_doubt import FOLDS, Judges
from jcnn.evaluation.metrics import calibration_error
from jcnn.evaluation.predict import classify
from jcnn.intake.photos import images_at
from jcnn.training.outputs import outputs

DOMAINS = ("brain_mri", "pets", "plants", "tiles", "waterbirds")
STRANGERS, FLIPPED, DRAWS = 40, 0.03, 5


def on_holdout(model, data):
    truth = pd.read_csv(data / "truth.csv")
    for kind, rows in [("all", truth), *truth.groupby("shortcut")]:
        found = classify(
            model, choose_device(), [data / "holdout" / name for name in rows["image"]]
        )
        table, drifted = found.table(), any("drifted" in line for line in found.remarks())
        right = table["label"].to_numpy() == rows["label"].to_numpy()
        error = calibration_error(table["confidence"].to_numpy(), right)
        yield f"{kind}: ECE {error:.3f}, unfamiliar {table['unfamiliar'].mean():.1%}, {drifted=}"


def on_strangers(model, case):
    for domain in (name for name in DOMAINS if name[:4] != case[:4]):
        photos = [path for path in images_at(SHARED / "data" / domain) if path.suffix == ".jpg"]
        chosen = np.random.default_rng(0).choice(photos, STRANGERS, replace=False)
        yield f"{domain}: unfamiliar {model.predict(chosen.tolist())['unfamiliar'].mean():.1%}"


def cleanlab_doubt(embeddings, labels):
    """Its own advice: cross-validated probabilities, here of the best of three penalties."""
    from cleanlab.rank import get_label_quality_scores

    def probabilities(inverse):
        head = LogisticRegression(C=inverse, max_iter=300)
        return cross_val_predict(head, normalize(embeddings), labels, method="predict_proba")

    tried = map(probabilities, (3, 30, 300))
    best = max(tried, key=lambda found: np.log(found[np.arange(len(labels)), labels]).mean())
    return -get_label_quality_scores(labels, best)


def on_flipped_labels(model, dataset):
    """Of as many images as were flipped, from the top of the list, how many were?"""
    embeddings = outputs(model, dataset, np.arange(len(dataset)), choose_device())[1].cpu().numpy()
    classes, units = len(dataset.classes), dataset.manifest["unit"].to_numpy()
    shares, count = [], round(FLIPPED * len(dataset))
    for rng in map(np.random.default_rng, range(DRAWS)):
        labels, flipped = dataset.targets.argmax(1), rng.choice(len(dataset), count, replace=False)
        labels[flipped] = (labels[flipped] + rng.integers(1, classes, count)) % classes
        targets = np.eye(classes, dtype=bool)[labels]
        given = embeddings, targets, folds(units, FOLDS)
        doubts = {"jcnn": Judges(*given, multilabel=False).doubt(*given).doubt}
        if find_spec("cleanlab"):
            doubts["cleanlab"] = cleanlab_doubt(embeddings, labels)
        shares.append(
            {k: np.isin(np.argsort(-v)[:count], flipped).mean() for k, v in doubts.items()}
        )
    return f"flipped labels that lead: {pd.DataFrame(shares).mean().round(3).to_dict()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="+")
    options = parser.parse_args()
    keep_freed_memory()
    for case in options.cases:
        data, project = (options.work / f"{case}-0" / name for name in ("data", "project"))
        model = jcnn.load_model(project / layout.GUIDED)
        use_store(model, project / layout.CACHE, choose_device())
        witness = model
        if model.spec.look.kind == "scored":  # As in the pipeline.
            witness = jcnn.load_model(project / layout.PLAIN)
            use_store(witness, project / layout.CACHE, choose_device())
        flips = on_flipped_labels(
            witness, Dataset(project / layout.DATASET, project / layout.CACHE)
        )
        print(case, *on_holdout(model, data), *on_strangers(model, case), flips, sep="\n  ")


if __name__ == "__main__":
    main()
