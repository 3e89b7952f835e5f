import numpy as np
import torch

from jcnn import layout
from jcnn.annotate.hints import Heatmaps
from jcnn.data.evidence import Evidence
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from tests.folders import block, save

WIDE = (32, 64)


def run(studio):
    """Leave the outputs of a run that found evidence in the top left of each image."""
    studio.out = studio.root / layout.DATASET
    dataset = studio.train_on("cat/1.png", "dog/1.png", size=WIDE).convert()
    evidence = Evidence.empty(len(dataset), 1, dataset.size)
    evidence.set_masks(np.arange(len(dataset)), block(dataset.size, 0, 8, 16, 16))
    evidence.save(studio.root / layout.MASKS)


def test_an_estimate_stays_on_its_image_when_images_are_added(studio):
    run(studio)
    studio.train_on("cat/0.png", "cat/1.png", "dog/1.png", size=WIDE).start()
    assert (studio.get("cat/1", "mask") != block(WIDE, 0, 0, 32, 16)).sum() <= 1
    assert studio.get("cat/0", "mask") is None
    assert studio.get("cat/1", "heatmap") is None

    studio.convert()  # A run that stopped here.
    assert studio.start().get("cat/1", "mask") is None


def test_the_heatmap_shows_the_tasks_label_without_the_canvas_borders(studio):
    model = Classifier(Spec(backbone="small", classes=["cat", "dog"], size=(64, 64)))
    with torch.no_grad():  # Cats are wherever the picture is bright, and dogs elsewhere.
        for part in model.modules():
            if isinstance(part, torch.nn.Conv2d):
                part.weight.fill_(1 / part.weight[0].numel())
        model.head.project.weight.mul_(torch.tensor([9, -9]).view(2, 1, 1, 1))
    model.save(studio.root / layout.GUIDED)
    studio.train_on("cat/1.png", "dog/1.png", "new/1.png")
    for shade, name in ((255, "cat"), (200, "dog")):
        save(studio.images / name / "1.png", block(WIDE, 0, 0, 24, 32) * np.uint8(shade))

    session, heatmaps = studio.start().session, Heatmaps(studio.root)
    heat = {task.label: heatmaps.of(task, session.preview(task)) for task in session.waiting()}
    assert heat["cat"].shape == studio.get("cat/1", "heatmap").shape[:2] == WIDE
    assert heat["cat"][16, 12] > heat["cat"][16, 56] + 0.3
    assert heat["dog"][16, 56] > heat["dog"][16, 12] + 0.3
    assert heat["new"] is None
