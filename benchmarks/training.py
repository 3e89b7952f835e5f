"""Time jcnn's training step beside a tuned PyTorch loop on the same network.

    python -m benchmarks.training [BACKBONE ...] [--device cuda]

Both sides read, augment and learn from the same images. Each runs in a process of its own, so
that jcnn's allocator settings cannot help the baseline. Warm-up steps are not timed.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, repeat
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from jcnn import config
from jcnn.data.augment import Augmentation
from jcnn.data.batches import Batches
from jcnn.data.dataset import Dataset
from jcnn.data.demo import write_demo
from jcnn.data.evidence import Evidence
from jcnn.data.loader import Loader
from jcnn.device import choose_device, keep_freed_memory
from jcnn.intake.convert import convert
from jcnn.models.classifier import Classifier
from jcnn.models.paper import ByteDropout
from jcnn.models.spec import Spec
from jcnn.networks import PAPER_NETWORKS
from jcnn.planning.size import OBJECT_SIDE, SPOT_SIDE
from jcnn.training.loop import Schedule, Trainer
from jcnn.training.objectives import create_objective

BATCH = 32
SECONDS = 6
BACKBONES = ["paper-pets", "resnet50", "resnet18", "small"]
SIDES = {"resnet18": SPOT_SIDE, "small": 48}


def images_a_second(step, device):
    def settle():
        if device.type != "cpu":
            torch.accelerator.synchronize()

    for _ in range(1 if device.type == "cpu" else 10):
        step()
    settle()
    started, steps = time.perf_counter(), 0
    while steps < 2 or time.perf_counter() - started < SECONDS:
        step()
        steps += 1
    settle()
    return BATCH * steps / (time.perf_counter() - started)


class Augmented(torch.utils.data.Dataset):
    def __init__(self, dataset):
        self.images = torch.from_numpy(dataset.images(range(len(dataset)))).permute(0, 3, 1, 2)
        self.labels = dataset.targets.argmax(1)
        self.change = v2.Compose(
            [
                v2.RandomHorizontalFlip(),
                v2.RandomAffine(45, scale=(0.7, 1.3)),
                v2.ToDtype(torch.float32, True),
            ]
        )

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.change(self.images[row]), self.labels[row]


def ordinary_step(model, dataset, device):
    """nn.Dropout, autocast, channels-last, fused Adam and, on a GPU, workers."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, ByteDropout):
                setattr(parent, name, nn.Dropout(layer.dropped / 256))
    device.place(model)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    gpu = device.where.type == "cuda"
    workers = (
        {"num_workers": 8, "multiprocessing_context": "fork", "pin_memory": True} if gpu else {}
    )
    loader = DataLoader(Augmented(dataset), BATCH, shuffle=True, drop_last=True, **workers)
    batches = chain.from_iterable(repeat(loader))

    def step():
        images, labels = (part.to(device.where) for part in next(batches))
        with device.autocast():
            logits = model(images).logits
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, labels).backward()
        optimiser.step()

    return step


def jcnn_step(model, dataset, device, method, swap):
    keep_freed_memory()
    rows = np.arange(len(dataset))
    evidence = Evidence.empty(len(rows), 1, dataset.size)
    evidence.set_masks(rows, dataset.images(rows).min(3)[:, None] > 180)
    loader = Loader(dataset, evidence, device)
    loader.keep_on_gpu()
    sources = rows if swap else None
    turns = Augmentation(degrees=45, zoom=0.3)
    batches = Batches(loader=loader, rows=rows, seed=0, augmentation=turns, sources=sources)
    stream = batches.shuffled(BATCH, balance=True)
    schedule = Schedule(steps=1, learning_rate=1e-4, style="paper")
    trainer = Trainer(model, create_objective(model, method, 1.0), schedule, device)
    return lambda: trainer.step(next(stream))


STEPS = {
    "ordinary loop": ordinary_step,
    "baseline": partial(jcnn_step, method="cnn", swap=False),
    "guided": partial(jcnn_step, method="jcnn-c", swap=True),
}


def measure(folder, backbone, side, device, kind):
    dataset = Dataset(folder / "dataset", folder / "cache", (side, side))
    model = Classifier(Spec(backbone=backbone, classes=dataset.classes, size=dataset.size))
    return images_a_second(STEPS[kind](model, dataset, device), device.where)


def report(backbones, device):
    print(f"Images a second ({device}, {torch.get_num_threads()} threads)")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_demo(folder / "demo")
        for backbone in backbones:
            side = 96 if backbone in PAPER_NETWORKS else SIDES.get(backbone, OBJECT_SIDE)
            data = {"images": folder / "demo/images", "labels": folder / "demo/labels.csv"}
            data |= {"annotations": []}
            settings = config.load(overrides={f"data.{key}": value for key, value in data.items()})
            convert(settings, folder / "dataset", folder / "cache", folder / "splits.csv")
            rates = {}
            for kind in STEPS:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    rates[kind] = pool.submit(
                        measure, folder, backbone, side, device, kind
                    ).result()
            listed = ", ".join(f"{kind} {rate:.1f}" for kind, rate in rates.items())
            gain = rates["baseline"] / rates["ordinary loop"]  # The two do the same work.
            print(f"{backbone} at {side} px: {listed}; {gain:.2f}× as fast", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backbones", nargs="*", default=BACKBONES)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    report(options.backbones, choose_device(options.device))


if __name__ == "__main__":
    main()
