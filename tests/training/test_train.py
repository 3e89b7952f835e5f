import copy

import numpy as np
import pytest
import torch

from jcnn.data import selection
from jcnn.data.augment import Augmentation
from jcnn.data.batches import Batch, Batches
from jcnn.data.loader import Loader
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import JcnnError
from jcnn.models.classifier import Classifier
from jcnn.models.heads import Output
from jcnn.models.spec import Spec
from jcnn.training.checkpoints import Checkpoints
from jcnn.training.loop import Schedule, Trainer
from jcnn.training.objectives import create_objective, gain_loss
from jcnn.training.thresholds import thresholds_for_recall
from tests import toy


def accuracy_when_misled(model, *, inked=False):
    rng = np.random.default_rng(1)
    pairs = [("cross", "disc"), ("disc", "cross")] * 30
    pixels = np.stack(
        [toy.picture(shape, backdrop, rng, inked=inked)[0] for shape, backdrop in pairs]
    )
    answers = model.cpu()(to_unit_range(torch.from_numpy(pixels))).logits.argmax(1)
    return np.mean(answers.numpy() == [0, 1] * 30)


def test_a_few_masks_remove_the_shortcut_that_fools_the_baseline(trained):
    assert accuracy_when_misled(trained.plain) < 0.3
    assert accuracy_when_misled(trained.guided) > 0.9


def test_the_checkpoint_is_chosen_on_validation_data(biased):
    """With the validation labels flipped, learning only hurts, and an early checkpoint wins."""
    flipped = copy.copy(biased.dataset)
    flipped.targets = flipped.targets ^ (flipped.manifest["split"] == "val").to_numpy()[:, None]
    changes = {"train__steps": 60, "train__learning_rate": 1e-3}
    early, late = (toy.train(data, **changes).spec for data in (flipped, biased.dataset))
    assert early.chosen_step < late.chosen_step == late.history[-1].step


@pytest.mark.parametrize(("share", "taken"), [(0.02, True), (1.0, False)])
def test_the_backbone_is_interpolated_unless_validation_suffers(biased, trained, share, taken):
    model = copy.deepcopy(trained.guided)
    trained = copy.deepcopy(model.backbone.state_dict())
    loader = Loader(biased.dataset, biased.evidence, choose_device("cpu"))
    views = [Batches(loader=loader, rows=selection.split_rows(biased.dataset, "val"), seed=0)]
    checkpoints = Checkpoints(model)
    checkpoints.check(10**6, [0.0, 0.0], views)
    checkpoints.return_to_chosen()
    checkpoints.interpolate({name: 0 * value for name, value in trained.items()}, share, views)
    for name, parameter in model.backbone.named_parameters():
        assert torch.allclose(parameter, trained[name] * (1 - share * taken))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_with_guidance_off_the_model_is_its_twin_bit_for_bit(biased):
    changes = {"alpha": 0, "guidance__swap": False, "train__epochs": 2}
    plain = toy.train(biased.dataset, **changes)
    assert same_weights(toy.train(biased.dataset, biased.evidence, **changes), plain)
    assert not same_weights(toy.train(biased.dataset, seed=1, train__epochs=2), plain)


def test_without_propagation_estimates_play_no_part(biased):
    changes = {"guidance__propagate": False, "train__epochs": 2}
    spoilt = biased.evidence.without_estimates()
    rows = np.flatnonzero(~spoilt.drawn)
    spoilt.set_masks(rows, np.ones((len(rows), 1, *spoilt.size), bool))
    spoilt.confidence[::2] = 0.1
    models = (toy.train(biased.dataset, masks, **changes) for masks in (biased.evidence, spoilt))
    assert same_weights(*models)


@pytest.mark.parametrize("method", ["jcnn-f", "gain"])
def test_other_methods_lower_their_own_loss_and_learn(biased, method):
    model = toy.train(biased.dataset, biased.evidence, method=method, train__epochs=40)
    assert model.spec.history[-1].mask_loss < 0.8 * model.spec.history[0].mask_loss
    assert accuracy_when_misled(model) > 0.8


def test_gain_matches_a_value_worked_out_on_paper():
    class RedMeansFirst(Classifier):
        def forward(self, images):
            maps = images[:, :2] * torch.ones(1, requires_grad=True)
            return Output(maps.mean((2, 3)), maps)

    model = RedMeansFirst(Spec(backbone="small", classes=["a", "b"], size=(1, 2)))
    images = torch.zeros(1, 3, 1, 2)
    images[0, 0, 0] = torch.tensor([1, 0.5])  # So Grad-CAM is (1, 0.5), against a mask of (1, 0).
    mask = torch.tensor([[[[True, False]]]])
    left = (1 * torch.sigmoid(torch.tensor(-5.0)) + 0.5 * 0.5) / 2
    loss = gain_loss(model, model(images), Batch(images, torch.tensor([[True, False]]), mask))
    assert loss.item() == pytest.approx(torch.sigmoid(left).item() + 10 * 0.5**2 / 2, abs=1e-5)


def test_a_diverging_run_stops_with_advice(biased):
    with pytest.raises(JcnnError, match=r"Lower train\.learning_rate"):
        toy.train(biased.dataset, train__learning_rate=1e30, train__epochs=2)


def test_a_threshold_reaches_its_recall_on_new_cases(biased):
    rng = np.random.default_rng(0)
    targets = np.repeat(np.eye(2, dtype=bool), 40, axis=0)
    found = []
    for _ in range(300):
        scores = np.concatenate([rng.uniform(0, 0.6, 40), rng.uniform(0, 1, 40)])
        probabilities = np.stack([1 - scores, scores], 1)
        found.append(
            1 - thresholds_for_recall(0.9, probabilities, targets, biased.dataset, [])["disc"]
        )
    assert 0.9 <= np.mean(found) < 0.94


@pytest.mark.parametrize(("radius", "grid"), [(9, 2), (3, 4)])
def test_small_evidence_gets_finer_maps(tmp_path, radius, grid):
    toy.backbone_folder(toy.write(tmp_path, count=20, radius=radius))
    model = toy.train(toy.dataset(tmp_path), model__backbone=str(tmp_path), train__epochs=1)
    model.save(tmp_path / "m")
    assert Classifier.load(tmp_path / "m")(torch.rand(1, 3, 64, 64)).maps.shape[2:] == (grid, grid)


@pytest.mark.parametrize(
    ("pooling", "expected"), [("mean", 1 - 1.5 / 16), ("power", 0), ("max", 0.25)]
)
def test_small_evidence_can_earn_the_whole_mask_loss(pooling, expected):
    """The map lies on two cells of 16 pixels, which hold two pixels of evidence and one."""
    model = Classifier(Spec(backbone="small", classes=["a"], size=(8, 8), pooling=pooling))
    model.forward = lambda _: Output(torch.zeros(1, 1), torch.tensor([[[[1.0, 1], [0, 0]]]]))
    masks = torch.zeros(1, 1, 8, 8, dtype=torch.bool)
    masks[..., 0, 2:5] = True
    batch = Batch(torch.zeros(1, 3, 8, 8), torch.tensor([[True]]), masks)
    _, (_, guidance) = create_objective(model, "jcnn-c", alpha=1)(batch)
    assert guidance.item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.cuda
def test_cuda_training_removes_the_shortcut(biased):
    model = toy.train(biased.dataset, biased.evidence, train__device="cuda")
    assert next(model.parameters()).is_cuda
    assert accuracy_when_misled(model) > 0.9


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["jcnn-c", "gain"])
def test_a_cuda_step_never_waits_for_the_device(biased, method):
    device, rows = choose_device("cuda"), selection.split_rows(biased.dataset, "train")
    loader = Loader(biased.dataset, biased.evidence, device)
    loader.keep_on_gpu()
    stream = Batches(
        loader=loader,
        rows=rows,
        seed=0,
        augmentation=Augmentation(degrees=15, zoom=0.15, shift=0.06, light=0.25),
        sources=rows,
        margins=(0.1, 0.2),
    ).shuffled(16, balance=True)
    model = Classifier(Spec(backbone="small", classes=biased.dataset.classes, size=(32, 32)))
    schedule = Schedule(steps=4, learning_rate=1e-3)
    trainer = Trainer(model, create_objective(model, method, 1.0), schedule, device)
    trainer.step(next(stream))  # The first call loads kernels.
    torch.cuda.set_sync_debug_mode("error")
    try:
        parts = trainer.step(next(stream))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert parts.isfinite().all()
