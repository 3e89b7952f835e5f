"""Rank the attribution methods on planted shortcuts, where the truth is known.

    python -m benchmarks.explanations WORK pets-tag pets-scene

WORK is a folder that benchmarks.shortcuts has filled; it is only read. With --record, finished
images are kept in that file and are not explained again.
"""

import argparse
import io
import json
from contextlib import nullcontext
from itertools import chain, islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.stats import spearmanr

import jcnn
from benchmarks import cases
from jcnn import device, layout
from jcnn.data.images import fit, fit_mask
from jcnn.explain import CAUSAL_METHODS, GRADIENT_FREE, METHODS
from jcnn.explain.causal import intervene
from jcnn.explain.methods import heat_map
from jcnn.explain.question import asking
from jcnn.models.classifier import Classifier
from jcnn.studies.attribution.digits import taylor_errors

DEVICE = device.choose_device()
DELETED = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # Shares of the pixels, the highest-ranked first.
CHANCE = "random blobs"


def scenes(case, seed, size):
    """Yield images that the project never saw, class by class in turn, with a shortcut that agrees.

    Each comes with the masks of its object and of its shortcut.
    """
    split, plant = cases.public.CASES[case]
    train, test = split(np.random.default_rng(seed))
    seen, labels = {sample.image for sample in train}, sorted({sample.label for sample in train})
    if not any(sample.mask for sample in test):  # The pets' holdout has no trimaps.
        test = cases.public.pets(np.random.default_rng(seed))
    unseen = [sample for sample in test if sample.mask and sample.image not in seen]
    by_class = [[sample for sample in unseen if sample.label == label] for label in labels]
    for number, sample in enumerate(chain(*zip(*by_class, strict=False))):
        code = labels.index(sample.label)
        pixels, other = (
            plant(sample, one, np.random.default_rng(number))
            for one in (code, (code + 1) % len(labels))
        )
        shortcut = (pixels != other).any(2)
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=95)
        image = device.to_unit_range(DEVICE.upload(fit(np.array(Image.open(jpeg)), size)[None]))[0]
        yield image, fit_mask(sample.region() & ~shortcut, size), fit_mask(shortcut, size)


def all_maps(question, image, precision):
    with precision():
        effects = intervene(question, image[None], "superpixels")
    maps = {method: effects.heat(method) for method in CAUSAL_METHODS}
    for method in (method for method in METHODS if method not in maps):
        with precision() if method in GRADIENT_FREE else nullcontext():
            maps[method] = heat_map(question, image, method)
    blobs = torch.rand(1, 1, 8, 8, dtype=torch.float64)
    maps[CHANCE] = torch.nn.functional.interpolate(blobs, image.shape[1:], mode="bicubic")[0, 0]
    return {method: np.asarray(heat) for method, heat in maps.items()}


@torch.no_grad()
def deletion(question, image, heat):
    """Return the answer's mean probability as the pixels that the map ranks highest turn grey."""
    ranks = torch.from_numpy(np.argsort(np.argsort(-heat, axis=None))).view(heat.shape)
    gone = ranks < torch.tensor(DELETED).view(-1, 1, 1, 1) * heat.size
    with DEVICE.autocast():
        log_odds = question.log_odds(torch.where(gone.to(image.device), question.grey, image))
    return float(log_odds.sigmoid().mean())


def judge(model, image, truth, untrained=None):
    """Return each method's figures for one model and image."""
    with asking(model, image[None]) as question:
        maps = all_maps(question, image, DEVICE.autocast)
        figures = {
            method: {
                "hit": bool(truth.flat[heat.argmax()]),
                "peak ratio": float(heat[truth].max() / max(heat[~truth].max(), 1e-30)),
                "deletion": deletion(question, image, heat),
            }
            for method, heat in maps.items()
        }
    if untrained:
        # Always in full precision: rounding noise would pass for a change.
        with asking(untrained, image[None], question.target) as question:
            for method, heat in all_maps(question, image, nullcontext).items():
                before, after = np.abs(maps[method]).ravel(), np.abs(heat).ravel()
                varies = np.ptp(before) and np.ptp(after)
                figures[method]["likeness"] = float(spearmanr(before, after)[0]) if varies else 0.0
    return figures


def subjects(options):
    """Yield each case's name, and a role with its model and its scenes."""
    for case, role in product(options.cases, ("plain", "guided")):
        folder = options.work / f"{case}-{options.seed}" / "project"
        model = jcnn.load_model(folder / {"plain": layout.PLAIN, "guided": layout.GUIDED}[role])
        DEVICE.place(model)
        yield (
            case,
            role,
            model,
            [*islice(scenes(case, options.seed, model.spec.size), options.images)],
        )


def measure(options):
    """Return a row for each image, model and method."""
    record = options.record
    lines = record.read_text().splitlines() if record and record.exists() else []
    done = [json.loads(line) for line in lines]
    for number, (case, role, model, found) in product(range(options.images), subjects(options)):
        run = {"case": case, "seed": options.seed, "role": role, "image": number}
        if number >= len(found) or any(run.items() <= row.items() for row in done):
            continue
        image, thing, shortcut = found[number]
        torch.manual_seed(number)
        untrained = None
        if role == "guided" and number < options.randomised:
            DEVICE.place(untrained := Classifier(model.spec))
        figures = judge(model, image, shortcut if role == "plain" else thing, untrained)
        rows = [run | {"method": method} | own for method, own in figures.items()]
        done += rows
        if record:
            with record.open("a") as file:
                print(*map(json.dumps, rows), sep="\n", file=file)
    asked = "case in @options.cases and seed == @options.seed and image < @options.images"
    return pd.DataFrame(done).query(asked)


def rank(rows):
    """Order the methods by their mean rank over the four tests."""
    by_method = rows.groupby("method")
    hits = rows.pivot_table("hit", "method", ["role", "case"])
    tests = pd.DataFrame(
        {
            "shortcut": -hits["plain"].mean(axis=1),
            "object": -hits["guided"].mean(axis=1),
            "deletion": by_method["deletion"].mean(),
            "likeness": by_method["likeness"].mean().abs(),
        }
    )
    hits.columns = [" ".join(column) for column in hits.columns]
    table = hits.join(tests[["deletion", "likeness"]])
    return table.assign(rank=tests.drop(CHANCE).rank().mean(axis=1)).sort_values("rank")


def compare_estimators(options):
    """Set each estimate beside Monte-Carlo's, over a few images and around the first."""
    for case, role, model, found in subjects(options):
        images = torch.stack([image for image, *_ in found])
        for estimator, samples, regions in (
            ("taylor", images, "grid:9"),
            ("gradient", images[0], "grid:36"),
        ):
            estimate, exact = (
                jcnn.causal_effects(model, samples, regions, estimator=name, levels=2)
                for name in (estimator, "monte-carlo")
            )
            print(case, role, estimator, taylor_errors(estimate, exact), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=["pets-tag", "pets-scene"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--images", type=int, default=20, help="for each model")
    parser.add_argument("--randomised", type=int, default=5, help="of them, with random weights")
    parser.add_argument("--record", type=Path)
    parser.add_argument(
        "--estimators", action="store_true", help="compare ACE's estimators instead"
    )
    options = parser.parse_args()
    device.keep_freed_memory()
    if options.estimators:
        compare_estimators(options)
        return
    rows = measure(options)
    print(rank(rows).round(2).to_string())
    print("\nThe plain model's A-ACE, peak on the shortcut over peak elsewhere:")
    ratios = rows.query("role == 'plain' and method == 'a-ace'").groupby("case")["peak ratio"]
    print(ratios.agg(["size", "min", "median", "max"]).round(2).to_string())


if __name__ == "__main__":
    main()
