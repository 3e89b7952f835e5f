"""How fast a model answers on this machine."""

import time

import torch

from jcnn.device import Device, images_a_batch
from jcnn.models.classifier import Classifier

LEAST_SECONDS = 0.1


def seconds_an_image(model: Classifier, device: Device) -> float:
    """Time half-sized batches, after one that warms the kernels up. The model is moved."""
    device.place(model.eval())
    count = -(-images_a_batch(model.spec.size, device.where) // 2)
    images = torch.rand(count, 3, *model.spec.size, device=device.where)
    model.infer(images, device).logits.cpu()
    started, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < LEAST_SECONDS:
        done += len(model.infer(images, device).logits.cpu())
    return seconds / done
