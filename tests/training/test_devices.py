"""Each recipe's step off the CPU. On `meta`, a stray CPU tensor or a wait for a value fails."""

import numpy as np
import pytest
import torch

from jcnn import plan
from jcnn.data import selection
from jcnn.data.augment import Augmentation
from jcnn.data.batches import Batch, Batches
from jcnn.data.loader import Loader
from jcnn.device import Device, choose_device
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from jcnn.training import loop
from jcnn.training.objectives import create_objective
from tests import toy

ENCODER = plan.Encoder(backbone="test_vit", grid=(4, 4), int8=True)
WHOLE = plan.WholeLook(encoder=ENCODER)
LOOKS = {
    "baseline": WHOLE,
    "two-looks": plan.SecondLook(first=WHOLE, encoder=ENCODER, patches=6, blank=True),
    "patches": plan.ScoredLook(first=WHOLE),
}


@pytest.fixture(params=["meta", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    is_meta = request.param == "meta"
    return Device(torch.device("meta"), torch.float32) if is_meta else choose_device("cuda")


def step(model, batch, method, device):
    schedule = loop.Schedule(steps=2, learning_rate=1e-3)
    parts = loop.Trainer(model, create_objective(model, method, 1.0), schedule, device).step(batch)
    assert (parts.device.type, parts.shape) == (device.where.type, (2,))
    assert model.head.project.weight.grad.device.type == device.where.type


def batches(biased, device, **options):
    rows, loader = (
        selection.split_rows(biased.dataset, "train"),
        Loader(biased.dataset, biased.evidence, device),
    )
    return Batches(loader=loader, rows=rows, seed=0, sources=rows, **options)


@pytest.mark.parametrize(("method", "tile"), [("jcnn-c", None), ("jcnn-c", 24), ("gain", None)])
def test_a_fine_tuning_step(biased, device, method, tile):
    turns = Augmentation(degrees=15, zoom=0.15, shift=0.06, light=0.25, mirror=True)
    made = batches(
        biased, device, augmentation=turns, placement=turns, margins=(0.1, 0.2), tile=tile
    )
    made.loader.keep_on_gpu()
    model = Classifier(Spec(backbone="small", classes=["a", "b"], size=(32, 32), pooling="power"))
    step(model, next(made.shuffled(8, balance=True)), method, device)


@pytest.mark.parametrize("recipe", LOOKS)
def test_a_frozen_recipes_answer_and_step(biased, device, recipe):
    spec = Spec(backbone="test_vit", look=LOOKS[recipe], classes=["a", "b"], size=(32, 32))
    model = Classifier(spec).to_empty(device=device.where)
    for weight in model.state_dict().values():
        weight.uniform_(0.01, 0.1)
    images, targets, masks, _ = batches(biased, device).compose(np.arange(4))
    with torch.no_grad(), device.autocast():
        tokens = model.features(images)
        assert model.assess(*model.embed(images)).answers.shape == (4, 2)
    model.backbone = torch.nn.Identity()
    step(model, Batch(tokens, targets, masks), "jcnn-c", device)


def test_tiles_are_the_same_from_a_devices_memory_as_from_the_hosts(biased):
    loader = Loader(biased.dataset, biased.evidence, choose_device("cpu"))

    def tiles():
        return loader.tiles(np.arange(0, 240, 9), 16, np.random.default_rng(0), on_evidence=True)

    expected = tiles()
    loader._resident = loader._upload(np.arange(240))
    torch.testing.assert_close(tiles(), expected)
    assert expected.evidence.any((1, 2, 3)).all()


def test_a_gpu_gets_a_larger_budget_in_larger_batches(biased, tmp_path):
    toy.backbone_folder(tmp_path)
    changes = {"model__backbone": str(tmp_path), "train__epochs": "auto"}
    cpu, cuda = (
        toy.plan(biased.dataset, **changes, train__device=d).guided for d in ("cpu", "cuda")
    )
    assert (cuda.steps, cuda.batch_size) == (cpu.steps, 4 * cpu.batch_size)


@pytest.mark.cuda
def test_a_frozen_model_answers_alike_on_cuda(frozen):
    from jcnn import predict

    paths = sorted(frozen.folder.glob("images/*/*7.png"))
    on_gpu, on_cpu = (predict(frozen.guided, paths, device=kind) for kind in ("cuda", "cpu"))
    assert on_gpu["label"].equals(on_cpu["label"])
