"""Measure whether drawing masks in a ranked order beats drawing them in a random one.

    python -m benchmarks.ordering WORK                  # every case
    python -m benchmarks.ordering WORK brain --seeds 3

Each seed starts from a few random true masks, estimates the rest and trains a guided model. It
then adds the first true masks of each order, estimates again, and scores the estimates on
held-out images. Some cases also train again, and score the worst group of their holdout. The
networks are smaller, and trained for less long, than by default.

Finished seeds are kept in WORK/results.jsonl and are not run again.
"""

import argparse
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

from benchmarks import cases
from jcnn import config, device
from jcnn.annotate.ranking import rank
from jcnn.data import images, selection, swap
from jcnn.data.dataset import Dataset
from jcnn.data.source import Source, chunks
from jcnn.evaluation.predict import predict
from jcnn.intake import drawn
from jcnn.intake.convert import convert
from jcnn.intervals import student_mean
from jcnn.masks.propagate import propagate
from jcnn.planning.make import make_plan
from jcnn.training.train import train


@dataclass(frozen=True)
class Plan:
    start: int  # Masks before the ranking.
    added: int
    size: int
    draws: int = 1  # Random orders whose estimates are averaged.
    retrain: bool = False


def split_fewer_brains(rng):
    training, holdout = cases.public.split_brain(rng)
    return cases.public.per_class(training, 0, 160), holdout[:3]


# Every training image needs a true mask, as any of them may be asked for.
cases.public.CASES |= {
    "pets-tag": (cases.public.split_outlined_pets, cases.public.corner_tag),
    "brain": (split_fewer_brains, None),
}
PLANS = {
    "pets-scene": Plan(start=4, added=6, size=128, draws=3, retrain=True),
    "pets-tag": Plan(start=4, added=6, size=128, draws=3),
    "brain": Plan(start=15, added=30, size=96),
}


class Trial:
    """One case under one seed. All seeds share the images, the splits and the cached features."""

    def __init__(self, folder, plan, seed):
        self.folder, self.cache = folder, folder / "cache"
        values = {"data.images": folder / "images", "data.annotations": [], "data.labels": None}
        values |= {"seed": seed, "data.size": plan.size, "train.epochs": 5}
        values |= {"model.backbone": "resnet18.a1_in1k", "model.pretrained": True}
        self.settings = config.load(overrides=values)

    def true_mask(self, image):
        return drawn.read(self.folder / "masks" / f"{Path(image).stem}.png")

    def draw(self, tasks):
        """Return the data set and its estimated masks, with true masks for these tasks alone."""
        folder, out = self.folder / "drawn", self.folder / "dataset"
        shutil.rmtree(folder, ignore_errors=True)
        for task in tasks:
            path = folder / drawn.file_name(task.image, task.plane)
            drawn.save(path, self.true_mask(task.image), task.key, task.plane)
        convert(self.settings, out, self.cache, self.folder / "splits.csv", folder)
        dataset = Dataset(out, self.cache)
        plan = make_plan(self.settings, dataset)
        return dataset.at(plan.masks.size), propagate(plan.masks, dataset)

    def train(self, dataset, evidence):
        return train(make_plan(self.settings, dataset).guided, dataset, evidence)

    def overlap(self, dataset, evidence):
        rows = np.flatnonzero(dataset.manifest["split"] != "train")
        names = dataset.manifest["image"][rows]
        truth = np.stack([images.fit_mask(self.true_mask(name), dataset.size) for name in names])
        guess = evidence.masks(rows)[:, 0]
        return float(np.mean((guess & truth).sum((1, 2)) / (guess | truth).sum((1, 2))))

    def worst_group(self, dataset, evidence):
        model, answers = self.train(dataset, evidence), self.folder / "answers.csv"
        predict(model, [self.folder / "holdout"]).to_csv(answers)
        return cases.score(self.folder, answers)["worst_group"]


def flips(model, dataset, evidence):
    """Return how much of its true class's probability each image loses on another's background."""
    source, rng = Source(dataset, evidence, device.choose_device()), np.random.default_rng(0)
    training, kinds = selection.split_rows(dataset, "train"), selection.strata(dataset.targets)
    margin = float(np.mean(evidence.summary.margins))
    lost = np.zeros(len(dataset))
    for rows in chunks(training, dataset.size):
        scenes = source.scenes(rows)
        lenders = np.array([rng.choice(training[kinds[training] != kinds[row]]) for row in rows])
        backgrounds = swap.erase(source.scenes(lenders))
        swapped = swap.paste(scenes.images, swap.kept_region(scenes, margin), backgrounds)
        before, after = (
            model.probabilities(model.infer(view, source.device).logits).cpu()
            for view in (scenes.images, swapped)
        )
        lost[rows] = (before - after)[torch.from_numpy(dataset.targets[rows])]
    return lost


def waiting(dataset, seed):
    """Return the page's own order: the classes in turn, and chance within each."""
    return [task for task in rank(dataset, seed) if not task.marked]


def by_score(tasks, score):
    """Keep the classes' turns, and give each turn to the class's highest remaining score."""
    best = sorted(tasks, key=lambda task: -score[task.row])
    queues = {task.label: iter([t for t in best if t.label == task.label]) for task in tasks}
    return [next(queues[task.label]) for task in tasks]


def measure(folder, plan, seed):
    """Yield the figures of each order."""
    trial = Trial(folder, plan, seed)
    first = waiting(trial.draw([])[0], seed)[: plan.start]
    dataset, evidence = trial.draw(first)
    yield {"order": "none added", "IoU": trial.overlap(dataset, evidence)}

    model = trial.train(dataset, evidence).eval()
    unsure, flipping = map(stats.rankdata, (-evidence.confidence, flips(model, dataset, evidence)))
    scores = {"unsure": unsure, "unsure or flips": np.maximum(unsure, flipping)}
    orders = [(name, by_score(waiting(dataset, seed), score)) for name, score in scores.items()]
    orders += [("random", waiting(dataset, 1000 * (n + 1) + seed)) for n in range(plan.draws)]
    for number, (name, tasks) in enumerate(orders):
        result = trial.draw(first + tasks[: plan.added])
        figures = {"order": name, "IoU": trial.overlap(*result)}
        if plan.retrain and number <= len(scores):
            figures["worst group"] = trial.worst_group(*result)
        yield figures


def summarise(runs):
    """Print each order's mean, and its gain over random with a 95% interval, paired by seed."""
    means = runs.melt(["case", "seed", "order"], var_name="figure").dropna()
    for (case, figure), part in means.groupby(["case", "figure"]):
        table = part.pivot_table("value", "seed", "order")
        for order, values in table.items():
            gain = values - table["random"]
            reach = student_mean(gain.to_numpy()).high - gain.mean()
            versus = "" if order == "random" else f"  {gain.mean():+.3f} ± {reach:.3f}"
            print(f"{case:11}{figure:12}{order:16}{len(gain)} seeds  {values.mean():.3f}{versus}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="*", default=list(PLANS), help=", ".join(PLANS))
    parser.add_argument("--seeds", type=int, default=5, help="how many")
    options = parser.parse_args()
    device.keep_freed_memory()

    record = options.work / "results.jsonl"
    done = list(map(json.loads, record.read_text().splitlines())) if record.exists() else []
    for case in options.cases:
        if not (folder := options.work / case).exists():
            cases.public.make(case, folder, masks=10**6, seed=0)
        for seed in range(options.seeds):
            run = {"case": case, "seed": seed}
            if not any(run.items() <= row.items() for row in done):
                done += [run | figures for figures in measure(folder, PLANS[case], seed)]
                record.write_text("".join(json.dumps(row) + "\n" for row in done))
    summarise(pd.DataFrame(done))


if __name__ == "__main__":
    main()
