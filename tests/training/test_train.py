import copy

import numpy as np
import pytest
import torch

from jcnn.data import selection
from jcnn.data.batches import Batch, Batches
from jcnn.data.source import Source
from jcnn.device import choose_device, to_unit_range
from jcnn.errors import JcnnError
from jcnn.models.classifier import Classifier, Spec, load_model
from jcnn.models.heads import Output
from jcnn.training import recipe
from jcnn.training.checkpoints import Checkpoints
from jcnn.training.loop import Schedule, Trainer
from jcnn.training.objectives import create_objective, gain_loss
from jcnn.training.thresholds import thresholds_for_recall
from jcnn.training.train import train
from tests import toy


def accuracy_when_misled(model):
    rng = np.random.default_rng(1)
    pairs = [("cross", "disc"), ("disc", "cross")] * 30
    pixels = np.stack([toy.picture(shape, backdrop, rng)[0] for shape, backdrop in pairs])
    answers = model.cpu()(to_unit_range(torch.from_numpy(pixels))).logits.argmax(1)
    return np.mean(answers.numpy() == [0, 1] * 30)


def test_a_few_masks_remove_the_shortcut_that_fools_the_twin(twins):
    assert accuracy_when_misled(twins.plain) < 0.3
    assert accuracy_when_misled(twins.guided) > 0.9


def test_the_checkpoint_is_chosen_on_validation_data(biased):
    """With the validation labels flipped, learning only hurts, and an early checkpoint wins."""
    flipped = copy.copy(biased.dataset)
    flipped.targets = flipped.targets ^ (flipped.manifest["split"] == "val").to_numpy()[:, None]
    settings = toy.settings(biased.folder, train__steps=60, train__learning_rate=1e-3)
    early, late = (train(settings, data).spec for data in (flipped, biased.dataset))
    assert early.chosen_step < late.chosen_step == late.history[-1].step


@pytest.mark.parametrize(("share", "taken"), [(0.02, True), (1.0, False)])
def test_the_backbone_is_pulled_back_unless_validation_suffers(biased, twins, share, taken):
    model = copy.deepcopy(twins.guided)
    trained = copy.deepcopy(model.backbone.state_dict())
    source = Source(biased.dataset, biased.evidence, choose_device("cpu"))
    views = [Batches(source=source, rows=selection.split_rows(biased.dataset, "val"), seed=0)]
    checkpoints = Checkpoints(model)
    checkpoints.check(10**6, [0.0, 0.0], views)
    checkpoints.return_to_chosen()
    checkpoints.pull_back({name: 0 * value for name, value in trained.items()}, share, views)
    for name, parameter in model.backbone.named_parameters():
        assert torch.allclose(parameter, trained[name] * (1 - share * taken))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_with_guidance_off_the_model_is_its_twin_bit_for_bit(biased):
    settings = toy.settings(biased.folder, alpha=0, guidance__swap=False, train__epochs=2)
    plain = train(settings, biased.dataset)
    assert same_weights(train(settings, biased.dataset, biased.evidence), plain)
    reseeded = toy.settings(biased.folder, seed=1, train__epochs=2)
    assert not same_weights(train(reseeded, biased.dataset), plain)


def test_without_propagation_estimates_play_no_part(biased):
    settings = toy.settings(biased.folder, guidance__propagate=False, train__epochs=2)
    spoilt = biased.evidence.without_estimates()
    spoilt.bits[~spoilt.drawn, :-1] = 255
    spoilt.confidence[::2] = 0.1
    models = (train(settings, biased.dataset, masks) for masks in (biased.evidence, spoilt))
    assert same_weights(*models)


@pytest.mark.parametrize("method", ["jcnn-f", "gain"])
def test_other_methods_lower_their_own_loss_and_learn(biased, method):
    settings = toy.settings(biased.folder, method=method, train__epochs=40)
    model = train(settings, biased.dataset, biased.evidence)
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
    settings = toy.settings(biased.folder, train__learning_rate=1e30, train__epochs=2)
    with pytest.raises(JcnnError, match=r"Lower train\.learning_rate"):
        train(settings, biased.dataset)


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


def test_a_preset_brings_the_papers_budget_and_settings_override_it(biased):
    def chosen(**changes):
        settings = toy.settings(biased.folder, model__backbone="paper-brain", **changes)
        return recipe.choose_recipe(settings, biased.dataset, 64).schedule()

    assert chosen(train__epochs="auto") == Schedule(steps=300, learning_rate=1e-5, style="paper")
    assert chosen(train__epochs=3, train__batch_size=16).steps == 12


@pytest.mark.parametrize(("images", "batch_size"), [(100, 8), (1600, 16), (50_000, 32)])
def test_batches_grow_with_the_data_and_leave_enough_steps(biased, images, batch_size):
    settings = toy.settings(biased.folder, model__pretrained=True, train__epochs="auto")
    chosen = recipe.choose_recipe(settings, biased.dataset, images)
    assert chosen.batch_size == batch_size
    assert chosen.schedule().steps >= 300


@pytest.mark.parametrize(("radius", "grid", "version"), [(9, 2, 1), (3, 4, 2)])
def test_small_evidence_gets_finer_maps_and_only_then_the_newer_format(
    tmp_path, radius, grid, version
):
    toy.backbone_folder(toy.write(tmp_path, count=20, radius=radius))
    changes = {"model__backbone": str(tmp_path), "train__epochs": 1}
    train(toy.settings(tmp_path, **changes), toy.dataset(tmp_path, **changes)).save(tmp_path / "m")
    model = load_model(tmp_path / "m")
    assert model(torch.rand(1, 3, 64, 64)).maps.shape[2:] == (grid, grid)
    assert model.spec.format_version == version


@pytest.mark.parametrize(
    ("backbone", "stages"), [("auto", 2), ("resnet34", 2), ("convnext_tiny", 1)]
)
def test_only_resnets_are_read_at_two_stages(tmp_path, backbone, stages):
    dataset = toy.dataset(toy.write(tmp_path, count=20, radius=3))
    settings = toy.settings(tmp_path, model__pretrained=True, model__backbone=backbone)
    assert len(recipe.choose_recipe(settings, dataset, 100).stages) == stages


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


def test_given_steps_are_of_full_batches_and_a_lower_rate_slows_the_head(biased):
    def chosen(**changes):
        settings = toy.settings(biased.folder, model__pretrained=True, **changes)
        return recipe.choose_recipe(settings, biased.dataset, 100)

    assert chosen(train__steps=10).samples == 320
    assert chosen(train__learning_rate=2.5e-5).head_pace == pytest.approx(chosen().head_pace / 10)
    assert chosen(train__learning_rate=1e-2).head_pace == chosen().head_pace


@pytest.mark.cuda
def test_cuda_training_removes_the_shortcut(biased):
    model = train(
        toy.settings(biased.folder, train__device="cuda"), biased.dataset, biased.evidence
    )
    assert next(model.parameters()).is_cuda
    assert accuracy_when_misled(model) > 0.9


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["jcnn-c", "gain"])
def test_a_cuda_step_never_waits_for_the_device(biased, method):
    device, rows = choose_device("cuda"), selection.split_rows(biased.dataset, "train")
    source = Source(biased.dataset, biased.evidence, device)
    source.keep_on_gpu()
    stream = Batches(
        source=source,
        rows=rows,
        seed=0,
        augmentation=recipe.GENTLE,
        donors=rows,
        margins=(0.1, 0.2),
    ).shuffled(16, balance=True)
    model = Classifier(Spec(backbone="small", classes=biased.dataset.classes, size=(32, 32)))
    schedule = Schedule(steps=4, learning_rate=1e-3)
    trainer = Trainer(model, create_objective(model, method, 1.0), schedule, device)
    trainer.step(next(stream))  # cuDNN times its algorithms on the first call.
    torch.cuda.set_sync_debug_mode("error")
    try:
        parts = trainer.step(next(stream))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert parts.isfinite().all()
