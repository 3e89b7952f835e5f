"""The ordinary way to fine-tune and to predict: timm, fp32 and a DataLoader. The baselines.

python -m benchmarks.ordinary train IMAGES ACCURACY
python -m benchmarks.ordinary predict IMAGES
"""

import os
import sys

import timm
import torch
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

BACKBONE, SIDE, BATCH, MOST_EPOCHS = "resnet50.a1_in1k", 224, 32, 5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def pictures(folder, *changes):
    normalise = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    steps = [v2.Resize((SIDE, SIDE)), *changes, v2.ToImage(), v2.ToDtype(torch.float32, True)]
    return ImageFolder(folder, v2.Compose([*steps, normalise]))


def loader(data, shuffle=False):
    return DataLoader(data, BATCH, shuffle, num_workers=min(8, os.cpu_count()))


@torch.inference_mode()
def accuracy(model, data):
    model.eval()
    hits = [model(images.to(DEVICE)).argmax(1).cpu() == labels for images, labels in loader(data)]
    return torch.cat(hits).float().mean().item()


def train(folder, goal):
    """Stop after the first epoch that reaches the goal on a held-out quarter."""
    torch.manual_seed(0)
    plain, mirrored = pictures(folder), pictures(folder, v2.RandomHorizontalFlip())
    order = torch.randperm(len(plain)).tolist()
    held_out, training = order[: len(order) // 4], order[len(order) // 4 :]
    model = timm.create_model(BACKBONE, pretrained=True, num_classes=len(plain.classes)).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-4)
    for epoch in range(1, MOST_EPOCHS + 1):
        model.train()
        for images, labels in loader(Subset(mirrored, training), shuffle=True):
            optimiser.zero_grad()
            logits = model(images.to(DEVICE))
            torch.nn.functional.cross_entropy(logits, labels.to(DEVICE)).backward()
            optimiser.step()
        reached = accuracy(model, Subset(plain, held_out))
        print(f"  ordinary fine-tune, epoch {epoch}: {reached:.3f}", file=sys.stderr)
        if reached >= float(goal):
            return


def predict(folder):
    data = pictures(folder)
    accuracy(timm.create_model(BACKBONE, num_classes=len(data.classes)).to(DEVICE), data)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
